"""Builds a workload for an app, and checks it before any file is written."""

import re
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from hexrig.exports.checking import check_export
from hexrig.loading.arguments import Arguments
from hexrig.loading.cases import Case, load_case
from hexrig.loading.catalog import WorkloadSource
from hexrig.loading.projects import ProjectOptions
from hexrig.model.results import Result
from hexrig.model.workload import Tolerance
from hexrig.runs.options import Options
from hexrig_toolchain import generators
from hexrig_toolchain.errors import UsageError, suggest
from hexrig_toolchain.files import FileKind
from hexrig_toolchain.linking.exports import exported_files
from hexrig_toolchain.pipelines import compile_pipeline
from hexrig_toolchain.targets import Target
from hexrig_toolchain.tools import DEFAULT_TIMEOUT_SECONDS

# Exported files are often checked in, which loses their times. So each kind is also known by its contents.
_KINDS = {
    ".h": FileKind("header", rb"(?s).*(?:HALIDE_FUNCTION_ATTRS|HALIDE_HALIDERUNTIMEHEXAGONHOST_H)"),
    ".s": FileKind("assembly listing", rb'(?s).{0,2000}\.file\s+"force_include_types\.cpp"'),
    ".a": FileKind("library", rb"(?s)!<arch>\n.*_argv\0.*_metadata\0"),
    ".so": FileKind("library", rb"(?s)\x7fELF.*hexrig_"),
}
_ASSET = FileKind("asset")


class Exported(list[Path]):
    """The files that `build` wrote, with how they were checked."""

    check: Result | None = None  # None where nothing ran
    summary: str = ""
    notes: tuple[str, ...] = ()


def build(
    workload: WorkloadSource,
    arguments: Arguments | None = None,
    *,
    target: str = "hexagon",
    output: Path | str,
    name: str | None = None,
    timeout: float | None = None,
    tolerance: float | Tolerance | None = None,
    no_check: bool = False,
    **project: Unpack[ProjectOptions],
) -> Exported:
    """Write a static library, its header, its assembly and any assets.

    Wherever a simulator can run the code, it is checked first, on any inputs among `arguments`. Wrong output raises
    a WrongOutputError, and nothing is written.
    """
    parsed, arguments = Target.parse(target), arguments or {}
    case = load_case(workload, arguments, parsed, timeout or DEFAULT_TIMEOUT_SECONDS, project)
    if case.workload.cannot_export:
        raise UsageError(case.workload.cannot_export)
    if name is not None and not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise UsageError(f"The name '{name}' cannot be that of a C function. Use letters, digits and '_'.")
    stem = name or _usual_name(case)
    function = re.sub(r"^(?=\d)|\W", "_", stem, flags=re.ASCII)
    case = replace(case, sources=replace(case.sources, exported_as=function))

    exported = Exported()
    if no_check:
        for unknown in case.bindings:
            raise UsageError(
                f"{case.name} has no parameter '{unknown}', and only a check takes inputs and outputs. "
                f"{suggest(unknown, case.parameter_names)}"
            )
        pipeline, exported.summary = compile_pipeline(case.sources, parsed), "Not checked, as --no-check asks."
    else:
        options: Options = {"timeout": timeout, "tolerance": tolerance}
        pipeline, exported.check, exported.summary = check_export(case, parsed, options)
    warnings = [f"Halide warns: {text}" for text in pipeline.warnings]
    exported.notes = tuple(dict.fromkeys([*parsed.notes, *warnings, *(exported.check.notes if exported.check else ())]))
    assets = {f"{stem}.{suffix}": contents for suffix, contents in case.workload.assets.items()}
    exported += _write(Path(output), {**exported_files(pipeline), **assets})
    return exported


def _usual_name(case: Case) -> str:
    from_file = Path(case.name.partition(":")[0]).suffix in generators.SUFFIXES
    return generators.describe(case.sources.main).name if from_file else Path(case.name).stem


def _write(folder: Path, files: dict[str, bytes | memoryview]) -> list[Path]:
    """No file takes its place until all are written, so a library never lies beside another build's header."""
    paths = [folder / name for name in files]
    with ExitStack() as drafts:
        for path, contents in zip(paths, files.values(), strict=True):
            kind = _KINDS.get(path.suffix, _ASSET)
            drafts.enter_context(kind.writing(path, same_as=contents)).write_bytes(contents)
    return paths
