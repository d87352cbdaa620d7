"""Results files, and the local history, which is a folder of them."""

import math
import os
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import platformdirs

from hexrig.model.results import Result
from hexrig_toolchain.errors import UsageError
from hexrig_toolchain.files import FileKind
from hexrig_toolchain.progress import log

FORMAT = 1
# Also as a formatter may have left it.
RESULTS_FILE = FileKind("results file", rb'(?:\xef\xbb\xbf)?\s*\{\s*"format"\s*:\s*\d+\s*,\s*"runs"\s*:\s*\[')


class _Header(msgspec.Struct):
    format: int


class _Runs(msgspec.Struct):
    runs: list[dict[str, object]]


class _Contents(msgspec.Struct):
    runs: list[Result]


def save_results(path: Path | str, results: Sequence[Result]) -> None:
    """Write a results file. A reader, or a crash, finds the old file or the new one and never a part."""
    runs = b",\n".join(encode_json(result) for result in results)
    contents = b'{"format": %d, "runs": [\n%s\n]}\n' % (FORMAT, runs)
    RESULTS_FILE.write(path, contents)


def load_results(path: Path | str) -> list[Result]:
    """Read a results file. Fields that a later hexrig added to the same format are ignored."""
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
        written_as = msgspec.json.decode(text, type=_Header).format
        if written_as > FORMAT:
            raise UsageError(
                f"{path} is in results format {written_as}, and this hexrig reads format {FORMAT}. Upgrade hexrig."
            )
        runs = msgspec.json.decode(text, type=_Runs).runs
        results = msgspec.convert({"runs": list(map(_with_vote_as_flag, runs))}, _Contents, strict=False).runs
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not a results file: it is not UTF-8 text.") from None
    except msgspec.DecodeError as error:
        raise UsageError(f"{path} is damaged, or is not a results file: {error}.") from None
    for number, result in enumerate(results, 1):
        costs = [result.packets or 0, *(result.seconds or ()), *(result.cycles or ())]
        if not all(0 <= cost < math.inf for cost in costs):
            raise UsageError(f"{path} is damaged: run {number} has a cost that is negative or not a number.")
    return results


def _with_vote_as_flag(run: dict[str, object]) -> dict[str, object]:
    """A file written by hand or by another tool may name the mode that was applied."""
    if isinstance(power := run.get("power"), dict) and isinstance(mode := power.get("applied"), str):
        power["applied"] = mode == power.get("requested")
    return run


def history_folder() -> Path:
    """The folder in which the results of this user's runs are kept."""
    return platformdirs.user_data_path("hexrig") / "history"


def record(results: Sequence[Result]) -> None:
    """Add to the history. Each call writes a file of its own, so processes need no lock."""
    if not results:
        return
    name = f"{datetime.now(UTC):%Y-%m/%dT%H%M%S.%f}-{os.getpid()}.json"
    try:
        save_results(history_folder() / name, results)
    except UsageError as error:
        # The run itself succeeded, and a read-only home folder must not fail it.
        log.warning("This run is not kept in the history. %s", error)


def load_history() -> list[Result]:
    """Every run in the history, oldest first. A file that cannot be read is named and passed over."""
    results: list[Result] = []
    for path in sorted(history_folder().glob("*/*.json")):
        try:
            results += load_results(path)
        except UsageError as error:
            log.warning("%s", error)
    return results


def encode_json(stored: msgspec.Struct) -> bytes:
    """Encode a record as JSON. Infinities and NaN, which JSON lacks, are spelled out."""
    return msgspec.json.encode(_spell_non_finite(msgspec.to_builtins(stored)))


def _spell_non_finite(value: object) -> object:
    """JSON has no NaN or infinity, and a failed float output is full of them."""
    if isinstance(value, dict):
        return {key: _spell_non_finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_spell_non_finite(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
