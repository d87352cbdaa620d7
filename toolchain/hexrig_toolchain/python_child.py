"""The child process that runs a Python generator, since Halide and LLVM abort on some valid pipelines.

Its one argument is a folder. It reads request.json there, and leaves reply.json and Halide's outputs.
"""

import json
import os
import signal
import sys
import traceback
from pathlib import Path
from typing import Any

from hexrig_toolchain import trace_plans
from hexrig_toolchain.errors import UsageError, suggest
from hexrig_toolchain.python_files import defining_module, load_file, registered_name, without_stale_bytecode

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


class Reads:
    """Records the files that the generator's result may depend on."""

    def __init__(self, source: Path) -> None:
        self._folder = source.parent
        self._read: set[str] = set()
        self._written: set[str] = set()
        sys.addaudithook(self._audit)
        # Asking whether a file exists raises no audit event.
        self._usual_stat, os.stat = os.stat, self._stat

    def _stat(self, path: Any, **options: Any) -> os.stat_result:
        if isinstance(path, str | os.PathLike):
            self._read.add(os.path.abspath(path))
        return self._usual_stat(path, **options)

    def _audit(self, event: str, details: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(details[0], str | os.PathLike):
            writing = details[2] & (os.O_WRONLY | os.O_RDWR)
            (self._written if writing else self._read).add(os.path.abspath(details[0]))
        elif event == "import" and "." not in details[0]:
            # A file that appears here later would be imported instead.
            self._read.add(str(self._folder / f"{details[0]}.py"))

    def paths(self) -> list[str]:
        modules = {getattr(module, "__file__", None) or "" for module in list(sys.modules.values())}
        standard_library = os.path.join(os.path.dirname(os.__file__), "")
        return [
            path
            for path in (self._read | modules) - self._written
            if os.path.isabs(path)
            and not os.path.isdir(path)
            and not path.endswith(".pyc")
            and not path.startswith(("/proc/", "/sys/", "/dev/"))
            and not (path.startswith(standard_library) and "site-packages" not in path)
        ]


def find_generator(source: Path, name: str | None) -> type:
    import halide as hl

    module = load_file(source)
    everything = list(hl._generator_helpers._python_generators.values())
    own = [found for found in everything if defining_module(found) == module.__name__]
    if name is None:
        plain = [found for found in own or everything if not hasattr(found, "_halide_alias_generator_params")]
        if len(plain) == 1:
            return plain[0]  # type: ignore[no-any-return]
        if not plain:
            raise UsageError(f"{source.name} defines no generator. Mark a class with @hl.generator.")
        names = ", ".join(registered_name(found) for found in own or everything)
        raise UsageError(f"{source.name} holds several generators: {names}. Name one, as {source.name}:NAME.")
    for found in [*own, *everything]:
        if name in (registered_name(found), found.__name__):
            return found  # type: ignore[no-any-return]
    raise UsageError(f"{source.name} has no generator '{name}'. {suggest(name, map(registered_name, everything))}")


def declared_parameters(generator: type) -> dict[str, Any]:
    import halide as hl

    members = {name: getattr(generator, name) for name in dir(generator)}
    defaults = {name: member._value for name, member in members.items() if isinstance(member, hl.GeneratorParam)}
    return defaults | getattr(generator, "_halide_alias_generator_params", {})


def typed(name: str, text: str, default: object) -> object:
    """Halide itself would read "false" as true."""
    try:
        if isinstance(default, bool):
            return _BOOLEANS[text.lower()]
        return type(default)(text) if isinstance(default, int | float) else text
    except (KeyError, ValueError):
        raise UsageError(
            f"The generator parameter '{name}' takes {type(default).__name__} values, not '{text}'."
        ) from None


def generate(generator: type, request: dict[str, Any]) -> None:
    import halide as hl

    defaults = declared_parameters(generator)
    plan = request["params"].pop(trace_plans.PARAMETER, None)
    values = {name: typed(name, text, defaults.get(name)) for name, text in request["params"].items()}
    preset = getattr(generator, "_halide_alias_generator_params", {})
    # An alias carries the values, because Halide's command line cannot hold an empty one or one with "=".
    members = {"_halide_registered_name": "chosen", "_halide_alias_generator_params": preset | values}
    hl._generator_helpers._python_generators["chosen"] = type("chosen", (generator,), members)
    if plan:
        trace_plans.follow(plan, hl._generator_helpers._python_generators["chosen"], Path(request["arguments"][-1]))
    if request["cpu_only"]:
        hl.Func.hexagon = hl.Stage.hexagon = lambda self, *_: self
    sys.argv = ["generator", "-g", "chosen", *request["arguments"]]
    hl.main()


def main(folder: Path) -> None:
    request = json.loads((folder / "request.json").read_text())
    signal.alarm(request["deadline"])
    import halide  # noqa: F401 - before the audit starts: its version is already in the cache key

    source = Path(request["path"])
    reads = Reads(source)
    reply: dict[str, Any]
    try:
        with without_stale_bytecode():
            generator = find_generator(source, request["name"])
            if request["arguments"]:
                generate(generator, request)
        defaults = declared_parameters(generator)
        plain = {name: value if isinstance(value, int | float) else str(value) for name, value in defaults.items()}
        reply = {"name": registered_name(generator), "parameters": plain, "dependencies": reads.paths()}
    except UsageError as error:
        reply = {"usage": str(error)}
    except BaseException as error:
        print_users_traceback(error)
        sys.exit(1)
    (folder / "reply.json").write_text(json.dumps(reply))


def print_users_traceback(error: BaseException) -> None:
    ours = (str(Path(__file__).parent), "<frozen", str(Path(sys.modules["halide"].__file__ or "").parent))
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(ours)]
    if "Generator failed" not in str(error):
        sys.stderr.writelines([*traceback.format_list(frames[-3:]), *traceback.format_exception_only(error)])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
    # Unloading LLVM takes longer than a small build.
    sys.stdout.flush()
    os._exit(0)
