"""Which platform runs each kind of target on each kind of device, and what it can do."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from hexrig.platforms.base import Place, Platform
from hexrig.platforms.cpu import arm_device, this_computer
from hexrig.platforms.fastrpc.offload import Offload
from hexrig.platforms.fastrpc.whole_pipeline import FastRpc
from hexrig.platforms.hexagon_sim import HexagonSim
from hexrig.platforms.qemu import Qemu
from hexrig_toolchain.errors import UnsupportedError
from hexrig_toolchain.targets import Kind, Target

Need = Literal["qemu-hexagon", "qemu-aarch64", "hexagon-sim", "fastrpc"]


@dataclass(frozen=True)
class Offer:
    """A platform, with what is known of it before anything is built."""

    open: Callable[[Target, Place], Platform]
    cost: str | None  # the row of MEASURES that it ranks by; None where it only validates
    needs: tuple[Need, ...] = ()  # what `hexrig doctor` checks
    pages_on_demand: bool = False  # memory that a run does not touch costs nothing


_HOST = Offer(this_computer, "seconds", pages_on_demand=True)
_EMULATED_ARM = Offer(Qemu.for_arm, None, ("qemu-aarch64",), pages_on_demand=True)
_SIMULATED_BOARD: tuple[Need, ...] = ("qemu-hexagon", "fastrpc")


def _fastrpc(target: Target, place: Place) -> Platform:
    return FastRpc(target, place.dsp(target))


def _offload(target: Target, place: Place) -> Platform:
    return Offload(target, place.dsp(target))


def _serial_offload(target: Target, place: Place) -> Platform:
    return Offload(target, place.dsp(target), serial=True)


# By the device file's `simulator`, where None is real hardware, and then by the kind of target.
PLATFORMS: dict[str | None, dict[Kind, Offer]] = {
    None: {
        "hexagon": Offer(_fastrpc, "seconds", ("fastrpc",)),
        "offload": Offer(_offload, "seconds", ("fastrpc",)),
        "arm": Offer(arm_device, "seconds", pages_on_demand=True),
        "host": _HOST,
    },
    "qemu": {
        "hexagon": Offer(
            lambda target, place: Qemu(target, place.is_remote), "packets", ("qemu-hexagon",), pages_on_demand=True
        ),
        "offload": Offer(_serial_offload, "packets", _SIMULATED_BOARD),
        "arm": _EMULATED_ARM,
        "host": _HOST,
    },
    "fastrpc": {
        "hexagon": Offer(_fastrpc, "packets", _SIMULATED_BOARD),
        "offload": Offer(_offload, "packets", _SIMULATED_BOARD),
        "arm": _EMULATED_ARM,
        "host": _HOST,
    },
    "hexagon-sim": {
        "hexagon": Offer(
            lambda target, place: HexagonSim(target, place.config, place.site), "cycles", ("hexagon-sim",)
        ),
        "arm": _EMULATED_ARM,
        "host": _HOST,
    },
}


def offer_for(target: Target, place: Place) -> Offer:
    """The table's entry for this target on this device."""
    if (offer := PLATFORMS[place.config.simulator].get(target.kind)) is None:
        raise UnsupportedError(f"'{place.name}' cannot run the target '{target.name}'. Use `-d sim`.")
    return offer
