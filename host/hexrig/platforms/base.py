"""What every platform provides."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from hexrig.config.model import DeviceConfig
from hexrig.model.measurement import Measurement
from hexrig.protocol.report import Report
from hexrig.sites.site import Finished, Site
from hexrig_toolchain.pipelines import Pipeline
from hexrig_toolchain.targets import Target

if TYPE_CHECKING:
    from hexrig.platforms.fastrpc.dsps import Dsp


class Place(Protocol):
    """What a platform may ask of the device that it runs on."""

    @property
    def name(self) -> str:
        """The device's name, for messages."""

    @property
    def config(self) -> DeviceConfig:
        """The device's settings."""

    @property
    def site(self) -> Site:
        """The computer on which its commands run."""

    @property
    def is_remote(self) -> bool:
        """Whether that is another computer than this one."""

    def dsp(self, target: Target | None = None) -> "Dsp":
        """The DSP that FastRPC reaches there, which is real or simulated."""


@dataclass(frozen=True)
class Program:
    """How the runner is started, in a folder that also holds the job and the inputs."""

    command: Sequence[str]
    files: Mapping[str, Path]
    executable: Path  # the file with the pipeline's code, for its symbols
    environment: Mapping[str, str] = field(default_factory=dict)
    # More files that a run may leave, each with what turns it into lines of the report.
    addenda: Mapping[str, Callable[[Path], str]] = field(default_factory=dict)
    warms_up: bool = False  # though not timed, it runs as on hardware: a warm-up, then one counted pass
    usual_threads: int | None = None  # on a simulated device, which has threads even where none are asked for


class Platform(Protocol):
    """One way to start the runner for a target, and to read what a call cost."""

    @property
    def timed(self) -> bool:
        """Whether a run is warmed up and repeated, because its clock means something."""

    def get_ready(self) -> None:
        """Build what does not depend on the pipeline. It runs while the pipeline compiles."""

    def program(self, pipeline: Pipeline) -> Program:
        """Link the pipeline with the runner, and say how that program is started."""

    def explain(self, finished: Finished, report: Report) -> str | None:
        """Describe a failure that this platform understands better than the general account does, or return None."""

    def measure(self, finished: Finished, report: Report) -> Measurement:
        """Read the cost of one call from a finished run."""
