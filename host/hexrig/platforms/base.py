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
    def name(self) -> str: ...

    @property
    def config(self) -> DeviceConfig: ...

    @property
    def site(self) -> Site: ...

    @property
    def is_remote(self) -> bool: ...

    def dsp(self, target: Target | None = None) -> "Dsp": ...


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
    @property
    def timed(self) -> bool:
        """Whether a run is warmed up and repeated, because its clock means something."""

    def get_ready(self) -> None:
        """Build what does not depend on the pipeline. It runs while the pipeline compiles."""

    def program(self, pipeline: Pipeline) -> Program: ...

    def explain(self, finished: Finished, report: Report) -> str | None:
        """A failure that this platform understands better than the general account does."""

    def measure(self, finished: Finished, report: Report) -> Measurement:
        """The cost of the call that the report tells of."""
