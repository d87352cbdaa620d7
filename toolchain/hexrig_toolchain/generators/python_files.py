"""Loads a user's Python file as it is on disk now, however often it has been loaded or edited before."""

import importlib
import importlib.machinery
import importlib.util
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from hexrig_toolchain.fingerprints import is_installed
from hexrig_toolchain.generators.halide_private import names_reusable, replaced

# Held while the user's modules are loaded or changed, since all threads share them.
lock = threading.RLock()
_loaded: dict[str, ModuleType] = {}
# For each file that was loaded, those of the user's modules that it imported.
imported_files: dict[Path, list[str]] = {}


@contextmanager
def without_stale_bytecode() -> Iterator[None]:
    """Keep the block's imports from using an outdated .pyc file.

    Python trusts one whose source has the same size and second, which a quick edit can keep.
    """
    loader = importlib.machinery.SourceFileLoader
    usual = loader.get_code

    def get_code(self: Any, name: str) -> CodeType | None:
        if not is_users_file(self.path):
            return usual(self, name)
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)

    with replaced(loader, "get_code", get_code):
        yield


def import_root(path: Path) -> tuple[Path, str]:
    """Return the folder that must be on sys.path to import a file, and the module's name from there."""
    folder, names = path.parent, [] if path.stem == "__init__" else [path.stem]
    while (folder / "__init__.py").is_file() and folder.name.isidentifier():
        folder, names = folder.parent, [folder.name, *names]
    return folder, ".".join(names)


def load_file(path: Path) -> ModuleType:
    """Run the file and the user's modules that it imports. A call to `hl.main()` in it does nothing."""
    import halide

    folder, name = import_root(path)
    with (
        lock,
        without_stale_bytecode(),
        replaced(halide, "main", lambda: None),
        names_reusable(),
    ):
        _forget_loaded()
        before = set(sys.modules)
        sys.path.insert(0, str(folder))
        # A file in a package may still be written as a script, and import its neighbours by their bare names.
        if is_users_file(str(path)) and str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))
        importlib.invalidate_caches()
        try:
            return _execute(path, name)
        finally:
            # Last, where it shadows nothing, for imports that the file's functions make later.
            sys.path.remove(str(folder))
            if str(folder) not in sys.path:
                sys.path.append(str(folder))
            _loaded.update({new: sys.modules[new] for new in set(sys.modules) - before if _users_file(new)})
            imported_files[path] = [str(module.__file__) for module in _loaded.values()]


def _execute(path: Path, name: str) -> ModuleType:
    package, _, stem = name.rpartition(".")
    if package and (path.parent / f"{stem}.py") == path:
        importlib.import_module(package)
    elif path.stem != "__init__":
        # A name of its own, so that `random.py` hides nothing.
        name = "hexrig_file_" + "".join(letter if letter.isalnum() else "_" for letter in path.stem)
    spec = importlib.util.spec_from_file_location(
        name, path, loader=importlib.machinery.SourceFileLoader(name, str(path))
    )
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def belongs_to_user(path: str) -> bool:
    """Whether the file is part neither of an installed package nor of hexrig."""
    return not is_installed(path) and not path.startswith(own_folders())


def is_users_file(path: str) -> bool:
    """Whether it is the user's Python source."""
    return path.endswith(".py") and belongs_to_user(path)


@cache
def own_folders() -> tuple[str, ...]:
    """hexrig's packages, where they are in a checkout and so do not count as installed."""
    packages = [] if is_installed(__file__) else Path(__file__).parents[3].glob("*/hexrig*/py.typed")
    return tuple(f"{marker.parent}/" for marker in packages)


def users_files() -> list[str]:
    """The files of all the user's modules that this process has imported."""
    return sorted({file for name in list(sys.modules) if (file := _users_file(name))})


def _users_file(name: str) -> str | None:
    file = getattr(sys.modules[name], "__file__", None)
    return file if isinstance(file, str) and is_users_file(file) else None


def _forget_loaded() -> None:
    for name, module in _loaded.items():
        if sys.modules.get(name) is module:
            del sys.modules[name]
    _loaded.clear()


def defining_module(generator: type) -> str:
    """Find the module in which a generator was written.

    `@hl.generator` returns a subclass that claims to come from elsewhere.
    """
    return next(c.__module__ for c in generator.__mro__ if c.__module__.split(".")[0] not in ("halide", "abc"))
