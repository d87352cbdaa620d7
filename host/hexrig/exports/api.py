"""Builds a workload for an app, and checks it before any file is written."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from hexrig.devices.device import open_device
from hexrig.devices.runner import Runner
from hexrig.exports.checking import RebuiltError, check_export
from hexrig.exports.dsp import DspExport
from hexrig.exports.names import check_name, usual_name
from hexrig.exports.rendering import identifier, render
from hexrig.loading.arguments import Arguments
from hexrig.loading.cases import Case, load_case
from hexrig.loading.catalog import WorkloadSource
from hexrig.loading.projects import ProjectOptions
from hexrig.model.results import Result
from hexrig.model.workload import Tolerance
from hexrig.platforms.fastrpc.dsps import hooks_of
from hexrig.runs.options import Options
from hexrig_toolchain.errors import UsageError, suggest
from hexrig_toolchain.files import FileKind
from hexrig_toolchain.linking.exports import exported_files
from hexrig_toolchain.linking.skels import Hooks
from hexrig_toolchain.pipelines import Pipeline, compile_pipeline
from hexrig_toolchain.targets import DEFAULT_HVX, Target, split_app_target
from hexrig_toolchain.tools import DEFAULT_TIMEOUT_SECONDS

# Exported files are often checked in, which loses their times. So each kind is also known by its contents.
_KINDS = {
    ".h": FileKind("header", comment=b"/* %s */"),
    ".s": FileKind("assembly listing", comment=b"/* %s */"),
    ".a": FileKind("library", rb"(?s)!<arch>\n.*_argv\0.*_metadata\0"),
    ".so": FileKind("library", rb"(?s)\x7fELF.*hexrig_"),
    ".cmake": FileKind("CMake package", comment=b"# %s"),
    ".md": FileKind("README", comment=b"<!-- %s -->"),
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
    device: str = "sim",
    config: Path | str | None = None,
    timeout: float | None = None,
    tolerance: float | Tolerance | None = None,
    no_check: bool = False,
    **project: Unpack[ProjectOptions],
) -> Exported:
    """Write a static library, its header and its assembly, or for android-dsp and linux-dsp all that an app ships.

    Wherever a simulator can run the code, it is checked first, on any inputs among `arguments`. Wrong output raises
    a WrongOutputError, and nothing is written. `device` is not contacted: its entry in the device file gives the HVX
    version, and how a skel is linked and signed.
    """
    with open_device(device, config) as opened:
        entry = opened.config
    pipeline_target, cpu = split_app_target(target)
    parsed = Target.parse(pipeline_target, hvx=entry.hvx or DEFAULT_HVX)
    hooks = hooks_of(entry, parsed)
    case = load_case(workload, arguments or {}, parsed, timeout or DEFAULT_TIMEOUT_SECONDS, project)
    _require_exportable(case, no_check)
    stem = usual_name(case) if name is None else name
    function = identifier(stem) if name is None else name
    check_name(function, shared=bool(cpu))

    # A skel keeps its function to itself, so its pipeline is the very one that `run` compiles.
    case = case if cpu else replace(case, sources=replace(case.sources, exported_as=function))
    checking: Options | None = None if no_check else {"timeout": timeout, "tolerance": tolerance}
    try:
        pipeline, files, exported = _checked(function, case, parsed, cpu, hooks, checking)
    except RebuiltError as other:
        pipeline, files, exported = _checked(function, other.case, parsed, cpu, hooks, checking)
    exported.notes = tuple(
        dict.fromkeys([*parsed.notes, *pipeline.notes, *(exported.check.notes if exported.check else ())])
    )

    files = files or exported_files(pipeline, hooks)
    if case.workload.tensors:
        files[f"{function}.h"] += render("tensors.h", name=function, tensors=case.workload.tensors).encode()
    if demands := case.sources.main.demands:
        lines = ["", "// The schedule demands this, and a call that does otherwise returns an error:"]
        files[f"{function}.h"] += "".join(
            f"{line}\n" for line in [*lines, *(f"//   {each}" for each in demands)]
        ).encode()
    built_in = case.workload.constants if cpu else ()
    assets = {f"{stem}.{key}": contents for key, contents in case.workload.assets.items() if key not in built_in}
    exported += _write(Path(output), {**files, **assets})
    return exported


def _checked(
    function: str, case: Case, target: Target, cpu: str | None, hooks: Hooks, checking: Options | None
) -> tuple[Pipeline, dict[str, bytes], Exported]:
    """The pipeline to export, an app's files if there is a `cpu`, and how they were checked."""
    app = _app(function, case, target, hooks) if cpu else None
    pipeline = app.pipeline if app else compile_pipeline(case.sources, target)
    files = app.files(Target.parse(cpu)) if app and cpu else {}
    exported = Exported()
    if checking is None:
        exported.summary = "Not checked, as --no-check asks."
    else:
        pipeline, exported.check, exported.summary = check_export(case, pipeline, checking, app)
    return pipeline, files, exported


def _require_exportable(case: Case, no_check: bool) -> None:
    if case.workload.cannot_export:
        raise UsageError(case.workload.cannot_export)
    for unknown in case.bindings if no_check else ():
        raise UsageError(
            f"{case.name} has no parameter '{unknown}', and only a check takes inputs and outputs. "
            f"{suggest(unknown, case.parameter_names)}"
        )


def _app(name: str, case: Case, target: Target, hooks: Hooks) -> DspExport:
    with open_device() as simulator:
        runner = Runner(case.sources, target, simulator)
        return DspExport(name, case, runner.pipeline, runner.signature, hooks)


def _write(folder: Path, files: dict[str, bytes | memoryview]) -> list[Path]:
    """No file takes its place until all are written, so a library never lies beside another build's header."""
    paths = [folder / name for name in files]
    with ExitStack() as drafts:
        for path, contents in zip(paths, files.values(), strict=True):
            kind = _KINDS.get(path.suffix, _ASSET)
            drafts.enter_context(kind.writing(path, same_as=contents)).write_bytes(contents)
    return paths
