"""How many cases a test takes, where each one costs a build."""

from hypothesis import settings


def draws(few, many):
    """`make test` draws a few beside the test's own examples, and `make sweeps` draws many."""
    return settings(max_examples=many if _is_long() else few)


def every(step, cases):
    """`make test` takes every `step`th of these cases, and `make sweeps` takes them all."""
    return list(cases)[:: 1 if _is_long() else step]


def _is_long():
    return settings.get_current_profile_name() == "long"
