"""What a device file may say. The reader and the JSON Schema are both driven by these types."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from hexrig.model.power import DEFAULT_MODE, Vote
from hexrig_toolchain.targets import DEFAULT_HVX, Target

BUILT_IN_DEVICES = {"sim": "QEMU on this computer", "sim-board": "a simulated FastRPC device on this computer"}
# The names of VARIANTS in hexrig_toolchain/linking/skels.py.
LinkVariant = Literal["standard", "libraries", "core", "untagged", "segments", "pages"]


def _about(text: str, form: str | None = None) -> Meta:
    """`form` names a reader in values.py, for a setting that is not typed as it is stored."""
    return Meta(description=text, extra={"form": form})


class SshConfig(Struct, frozen=True, forbid_unknown_fields=True):
    """A device reached by ssh. What is left out comes from ~/.ssh/config."""

    host: Annotated[str, _about("A host name, an address, or a Host of ~/.ssh/config.", "host")]
    port: Annotated[int, Meta(ge=1, le=65535), _about("The ssh port.")] | None = None
    user: Annotated[str, _about("The user to log in as.")] | None = None
    key: Annotated[str, _about("A private key file.", "path")] | None = None
    known_hosts: Annotated[str, _about("The file of accepted host keys.", "path")] | None = None
    jump: Annotated[str, _about("Jump hosts, as for ssh -J: [user@]host[:port],...", "jump")] | None = None
    password_env: Annotated[str, _about("The environment variable that holds the password.", "variable")] | None = None


class AdbConfig(Struct, frozen=True, forbid_unknown_fields=True):
    """A device reached by adb. With no serial and no address it is the only attached device."""

    serial: Annotated[str, _about("The serial that `adb devices` prints.", "serial")] | None = None
    address: Annotated[str, _about("HOST[:PORT] of a device on the network, for `adb connect`.")] | None = None
    server: Annotated[str, _about("HOST[:PORT] of the adb server that the device is attached to.")] | None = None
    program: Annotated[str, _about("The adb program, where it is not on PATH.", "program")] | None = None

    def __post_init__(self) -> None:
        if self.serial and self.address:
            raise ValueError("give serial or address, not both")


class DeviceConfig(Struct, frozen=True, forbid_unknown_fields=True):
    """One device. With neither ssh nor adb it is this computer."""

    ssh: SshConfig | None = None
    adb: AdbConfig | None = None
    simulator: (
        Annotated[Literal["qemu", "fastrpc", "hexagon-sim"], _about("Simulate the DSP on that computer.")] | None
    ) = None
    hvx: Annotated[int, _about("The DSP's HVX version, such as v66.", "hvx")] | None = None
    workdir: Annotated[str, _about("A folder on the device from which programs may run.")] | None = None
    store_limit: Annotated[int, Meta(ge=1, le=1 << 20), _about("MiB of pushed files that the device keeps.")] = 1024
    power: Annotated[str | Vote, _about("A power mode, or an explicit vote.", "power")] = DEFAULT_MODE
    clock_scaling: Annotated[bool, _about("Let the DSP change its clock during a run.")] = False
    threads: Annotated[int, Meta(ge=1, le=256), _about("Threads for parallel loops.")] | None = None
    priority: Annotated[int, Meta(ge=1, le=255), _about("DSP thread priority; lower is more urgent.")] | None = None
    timeout: Annotated[float, Meta(gt=0, le=1e6), _about("Seconds that one run may take.")] | None = None
    sdk: Annotated[str, _about("The folder of Qualcomm's Hexagon SDK.")] | None = None
    link: Annotated[LinkVariant, _about("How the DSP library is laid out; `doctor --report` tries each.")] = "standard"
    linker: Annotated[tuple[str, ...], _about("A command that links the DSP library.", "command")] | None = None
    sign: Annotated[tuple[str, ...], _about("A command that signs the DSP library.", "command")] | None = None
    dsp_library_path: Annotated[tuple[str, ...], _about("More folders of DSP libraries on the device.", "folders")] = ()
    pool: Annotated[str, _about("A name shared by interchangeable devices.")] | None = None

    def __post_init__(self) -> None:
        if self.ssh and self.adb:
            raise ValueError("give ssh or adb, not both")

    def core_for(self, target: Target | None) -> int:
        """The DSP's version: this device's, unless the target names a later one."""
        return max(self.hvx or 0, (target and (target.core or target.hvx)) or 0) or DEFAULT_HVX

    @property
    def is_remote(self) -> bool:
        """Whether it is reached by ssh or adb."""
        return bool(self.ssh or self.adb)

    @property
    def is_hardware(self) -> bool:
        """Whether its own processors run the code, so that it takes one job at a time."""
        return self.simulator is None

    @property
    def sdk_is_at_site(self) -> bool:
        """Whether `sdk` is a folder on the device, which simulates with it, and not this computer's linker."""
        return self.simulator == "hexagon-sim"


class DeviceFile(Struct, frozen=True, forbid_unknown_fields=True):
    """hexrig's device file."""

    devices: Annotated[dict[str, DeviceConfig], _about("The devices, by the name that -d takes.")] = {}
