"""Keeps the results of slow searches in hexrig's cache, for as long as this package's code stays the same."""

import hashlib
import pickle
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import ParamSpec, TypeVar, cast

import hexrig

P = ParamSpec("P")
T = TypeVar("T")


@cache
def code_digest() -> str:
    """Sum up the source of the whole package."""
    digest = hashlib.sha256()
    for file in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(file.read_bytes())
    return digest.hexdigest()


def remembered(search: Callable[P, T]) -> Callable[P, T]:
    """Like `functools.cache`, but from one command to the next. Each argument's `repr` must show all of it."""

    @wraps(search)
    def recall(*args: P.args, **kwargs: P.kwargs) -> T:
        def make(folder: Path) -> None:
            (folder / "found.pickle").write_bytes(pickle.dumps(search(*args, **kwargs)))

        key = [code_digest(), search.__module__, search.__name__, repr((args, kwargs))]
        return cast(T, pickle.loads((hexrig.cached("search", key, make) / "found.pickle").read_bytes()))

    return cast(Callable[P, T], cache(recall))
