"""What the process of a Python generator does. It leaves reply.json, or Halide's outputs, in the folder it is given."""

import ctypes
import json
import os
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import halide as hl
import numpy  # noqa: F401 - the server imports it once, for the many generators that do

from hexrig_toolchain import forking
from hexrig_toolchain.booleans import BOOLEANS
from hexrig_toolchain.errors import UsageError, suggest
from hexrig_toolchain.generators import halide_private, plans, python_plans, variables
from hexrig_toolchain.generators.halide_private import alias_parameters, registered_name
from hexrig_toolchain.generators.python_files import defining_module, load_file, own_folders, without_stale_bytecode


def serve() -> None:
    """Become the server, which forks a process for each call of `main`."""
    own_folders()  # so that no child searches for them again
    forking.serve(main)


def main(
    path: str, name: str | None, params: dict[str, str], values: bytes, arguments: Sequence[str], folder: Path
) -> int:
    """Load a generator, run it if there are `arguments`, and return the process's exit status."""
    reply: dict[str, Any]
    try:
        with without_stale_bytecode():
            generator = _find_generator(Path(path), name)
            variables.apply(values, generator)
            defaults = _declared_parameters(generator)
            if arguments:
                typed = {key: _typed(key, text, defaults.get(key)) for key, text in params.items()}
                chosen = _settle_autoscheduler((alias_parameters(generator) or {}) | typed, folder)
                halide_private.register("chosen", generator, chosen, python_plans.follow(folder))
                if mends := os.environ.get("HEXRIG_MENDS"):
                    ctypes.CDLL(mends)
                sys.argv = ["generator", "-g", "chosen", *arguments]
                hl.main()
        plain = {key: value if isinstance(value, int | float) else str(value) for key, value in defaults.items()}
        reply = {"name": registered_name(generator), "parameters": plain}
    except UsageError as error:
        reply = {"usage": str(error)}
    except BaseException as error:
        _print_users_traceback(error)
        return 1
    reply["uses_hexrig"] = "hexrig" in sys.modules
    (folder / "reply.json").write_text(json.dumps(reply))
    return 0


def _settle_autoscheduler(values: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Record the autoscheduler's parameters, which an alias may have set. A plain schedule does without them."""
    scheduling = {name: str(value) for name, value in values.items() if name.split(".")[0] == "autoscheduler"}
    (folder / plans.AUTOSCHEDULER).write_text("".join(f"{name}={value}\n" for name, value in scheduling.items()))
    others = {name: value for name, value in values.items() if name not in scheduling}
    return others if "plain" in (folder / plans.PLAN).read_text().split("\n") else others | scheduling


def _find_generator(source: Path, name: str | None) -> type:
    module = load_file(source)
    everything = halide_private.registered_generators()
    own = [found for found in everything if defining_module(found) == module.__name__]
    if name is None:
        plain = [found for found in own or everything if alias_parameters(found) is None]
        if len(plain) == 1:
            return plain[0]
        if not plain:
            raise UsageError(f"{source.name} defines no generator. Mark a class with @hl.generator.")
        names = ", ".join(registered_name(found) for found in own or everything)
        raise UsageError(f"{source.name} holds several generators: {names}. Name one, as {source.name}:NAME.")
    for found in [*own, *everything]:
        if name in (registered_name(found), found.__name__):
            return found
    raise UsageError(f"{source.name} has no generator '{name}'. {suggest(name, map(registered_name, everything))}")


def _declared_parameters(generator: type) -> dict[str, Any]:
    members = {name: getattr(generator, name) for name in dir(generator)}
    declared = {name: member for name, member in members.items() if isinstance(member, hl.GeneratorParam)}
    defaults = {name: halide_private.default_of(member) for name, member in declared.items()}
    return defaults | (alias_parameters(generator) or {})


def _typed(name: str, text: str, default: object) -> object:
    """Halide itself would read "false" as true."""
    try:
        if isinstance(default, bool):
            return BOOLEANS[text.lower()]
        return type(default)(text) if isinstance(default, int | float) else text
    except (KeyError, ValueError):
        raise UsageError(
            f"The generator parameter '{name}' takes {type(default).__name__} values, not '{text}'."
        ) from None


def _print_users_traceback(error: BaseException) -> None:
    ours = (str(Path(__file__).parents[1]), "<frozen", "<string>", str(Path(hl.__file__).parent))
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(ours)]
    if "Generator failed" not in str(error):
        sys.stderr.writelines([*traceback.format_list(frames[-3:]), *traceback.format_exception_only(error)])
