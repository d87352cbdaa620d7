"""Writes what Halide made of a pipeline, for a person to read."""

from collections.abc import Sequence
from pathlib import Path

from hexrig.loading.cases import Case
from hexrig.loading.catalog import stem_of
from hexrig_toolchain.errors import UsageError, suggest
from hexrig_toolchain.files import FileKind
from hexrig_toolchain.pipelines import compile_pipeline
from hexrig_toolchain.targets import Target

# By the user's word: Halide's, and the suffix that it gives the file.
FORMS = {"stmt": ("stmt", ".stmt"), "html": ("stmt_html", ".stmt.html"), "assembly": ("assembly", ".s")}
_LISTING = FileKind("listing")


def write_listings(case: Case, target: Target, forms: Sequence[str]) -> list[Path]:
    """Write each form as WORKLOAD.SUFFIX in the current folder, and a part's as WORKLOAD.PART.SUFFIX."""
    for form in forms:
        if form not in FORMS:
            raise UsageError(f"Cannot emit '{form}'. {suggest(form, FORMS)}")
    stem = stem_of(case.name)
    stems = [stem, *(f"{stem}.{part}" for part in case.sources.parts)]
    written = []
    # The statement comes first and by itself, since it needs no LLVM and is wanted most when that fails.
    for group in filter(None, [[form for form in forms if (form == "stmt") == first] for first in (True, False)]):
        objects = compile_pipeline(case.sources, target, [FORMS[form][0] for form in group]).objects
        for name, code in zip(stems, objects, strict=False):
            for suffix in (FORMS[form][1] for form in group):
                written.append(Path(name + suffix))
                _LISTING.write(written[-1], code.with_suffix(suffix).read_bytes())
    return written
