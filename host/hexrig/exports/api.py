"""Build a workload for an app."""

from pathlib import Path

from hexrig.loading.arguments import Arguments
from hexrig.loading.cases import load_case
from hexrig.loading.catalog import WorkloadSource
from hexrig_toolchain import generators
from hexrig_toolchain.errors import UsageError, suggest
from hexrig_toolchain.linking import exports
from hexrig_toolchain.targets import Target
from hexrig_toolchain.tools import DEFAULT_TIMEOUT_SECONDS


def build(
    workload: WorkloadSource,
    arguments: Arguments | None = None,
    *,
    target: str = "hexagon",
    output: Path | str,
    timeout: float | None = None,
) -> list[Path]:
    """Write a static library, its header, its assembly and any assets, and return their paths."""
    parsed = Target.parse(target)
    case = load_case(workload, arguments or {}, parsed, timeout or DEFAULT_TIMEOUT_SECONDS)
    for unknown in case.bindings:
        raise UsageError(
            f"{case.name} has no parameter '{unknown}'; inputs and outputs are the app's to pass. "
            f"{suggest(unknown, case.parameter_names)}"
        )
    from_file = Path(case.name.partition(":")[0]).suffix in generators.SUFFIXES
    name = generators.describe(case.sources.main).name if from_file else Path(case.name).stem
    paths = exports.export(case.sources, parsed, name, Path(output))
    for suffix, content in case.workload.assets.items():
        paths.append(Path(output) / f"{name}.{suffix}")
        try:
            paths[-1].write_bytes(content)
        except OSError as error:
            raise UsageError(f"Cannot write {paths[-1]}: {error.strerror}.") from None
    return paths
