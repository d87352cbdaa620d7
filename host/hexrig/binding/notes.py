"""Tells the user what hexrig decided about a call."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain

from hexrig.binding.queries import Queries
from hexrig.binding.sizes import Sizes
from hexrig.model.layouts import spell, spell_start
from hexrig_toolchain.errors import HexrigError

_MOST_NAMED = 6  # buffers in a note


@contextmanager
def explained_by(*notes: Sequence[str]) -> Iterator[None]:
    """An error in this block also gives the notes, which often hold its cause."""
    try:
        yield
    except HexrigError as error:
        error.args = ("\n".join([str(error), *(f"Note: {note}" for note in chain(*notes))]),)
        raise


def on_sizes(queries: Queries, sizes: Sizes, sized: Collection[str], placed: Collection[str]) -> list[str]:
    """The sizes and the origins that were chosen, and any padding. The user gave those of `sized` and `placed`."""
    regions = {name: sizes.regions[name] for name in (*queries.outputs, *queries.inputs)}
    facts = [f"'{name}' as {spell(region)}" for name, region in regions.items() if region and name not in sized]
    facts += [
        f"the start of '{name}' as {spell_start(region)}"
        for name, region in regions.items()
        if name not in placed and any(side.start for side in region)
    ]
    listed = ", ".join(facts[:_MOST_NAMED]) + (f" and {len(facts) - _MOST_NAMED} more" if facts[_MOST_NAMED:] else "")
    notes = [f"hexrig chose {listed}."] if facts else []
    for name in sizes.padded:
        own, whole = spell(sizes.regions[name]), spell(sizes.layouts[name].region)
        notes.append(
            f"'{name}' was padded from {own} to {whole} with its edge values."
            if name in queries.inputs
            else f"The schedule needs '{name}' to be {whole}, so more than {own} was computed."
        )
    return notes
