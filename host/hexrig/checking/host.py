"""The check for a workload with no reference: its algorithm, built for this computer."""

import re
from contextlib import suppress
from dataclasses import replace
from functools import partial

from hexrig.binding.bind import Bound, rebind
from hexrig.devices.device import open_device
from hexrig.devices.runner import Runner
from hexrig.model.workload import Array
from hexrig.protocol.job_file import Settings
from hexrig_toolchain.errors import BuildError, HexrigError, UsageError
from hexrig_toolchain.generators import Generator
from hexrig_toolchain.pipelines import Sources
from hexrig_toolchain.targets import Target

_NO_ROOM = re.compile(r"exceeds the maximum size|[Oo]ut of memory")


def host_counterpart(target: Target) -> Target:
    """Return this computer's target, with those features of `target` that change the values or the signature."""
    return Target.parse("host").with_features(*target.features & {"strict_float", "user_context"})


class HostBuild:
    """The generator built for this computer, to give the expected outputs.

    Its schedule is plain and serial, so that it shares no fault of the user's own.
    """

    def __init__(self, sources: Sources, target: Target) -> None:
        sources = sources.as_written
        self._sources, self._target = replace(sources, exported_as=None), host_counterpart(target)
        # Storing a Func over the whole image may need bounds that Halide lacks, or too much memory; inlining cannot.
        self._plans = [["plain"], ["plain", "inline"]]
        if sources.main.is_python:
            self._plans = [[*plan, *more] for plan in self._plans for more in ([], ["loops"])]
        if sources.main.is_autoscheduled:
            # Its own schedule may store nothing, and inlining a chain of stencils takes exponential time.
            self._plans.insert(0, ["plain", "root *"])
        # For a generator whose arguments depend on its target, as the layout of packed weights may.
        self._plans_as_target = [] if target.native else [[f"as {target}", *plan] for plan in self._plans]
        self._runner: Runner | HexrigError = self._build()

    def outputs(self, bound: Bound) -> dict[str, Array]:
        """What the algorithm gives for the same call. Where it gives nothing, the error says why."""
        while isinstance(runner := self._runner, Runner):
            try:
                own = rebind(bound, runner)
                return own.cropped(runner.run(own.call, Settings(timeout=runner.timeout)).outputs)
            except HexrigError as error:
                if isinstance(error, UsageError) and self._plans_as_target and self._build_as_target(bound):
                    continue
                if not (self._plans and _NO_ROOM.search(str(error))):
                    runner = error  # the build may still serve another call
                    break
                self._runner = self._build()
        kind = next(kind for kind in (UsageError, BuildError, HexrigError) if isinstance(runner, kind))
        raise kind(
            "The values cannot be checked. The workload has no reference, and its algorithm does not work on this "
            f"computer. Mend that, give it a reference, or run it with --no-check.\n{runner}"
        )

    def _build_as_target(self, bound: Bound) -> bool:
        """Tell the generator that it builds for the run's own target, and keep that build if it takes the call."""
        usual, self._plans, self._plans_as_target = self._plans, self._plans_as_target, []
        with suppress(HexrigError):
            if isinstance(runner := self._build(), Runner) and rebind(bound, runner):
                self._runner = runner
                return True
        self._plans = usual
        return False

    def _build(self) -> Runner | HexrigError:
        """The first of the remaining plans that builds. A failure waits, since the target's own would say more."""
        failures = []
        while self._plans:
            plan = self._plans.pop(0)
            try:
                return Runner(
                    self._sources.changed(partial(Generator.with_plan, plan=plan)), self._target, open_device()
                )
            except HexrigError as error:
                failures.append(error)
                if "--timeout" in str(error):
                    break
        return failures[0]
