"""The check for a workload with no reference: its algorithm, built for this computer."""

from dataclasses import dataclass

from hexrig.binding.bind import Bound, rebind
from hexrig.devices.device import open_device
from hexrig.devices.runner import Runner
from hexrig.model.workload import Array
from hexrig.protocol.job_file import Settings
from hexrig_toolchain.pipelines import Sources
from hexrig_toolchain.targets import Target


def host_counterpart(target: Target) -> Target:
    """This computer, with those of the target's features that change the values or the signature."""
    return Target.parse("host").with_features(*target.features & {"strict_float", "user_context"})


@dataclass(frozen=True)
class HostBuild:
    runner: Runner

    @classmethod
    def of(cls, sources: Sources, target: Target) -> "HostBuild":
        return cls(Runner(sources, host_counterpart(target), open_device()))

    def outputs(self, bound: Bound) -> dict[str, Array]:
        """What the algorithm gives for the same call."""
        own = rebind(bound, self.runner)
        return own.cropped(self.runner.run(own.call, Settings(timeout=self.runner.timeout)).outputs)
