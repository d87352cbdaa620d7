"""How many random cases a property test draws, where each one costs a build."""

from hypothesis import settings


def draws(few, many):
    """`make test` draws a few beside the test's own examples, and `make sweeps` draws many."""
    return settings(max_examples=many if settings.get_current_profile_name() == "long" else few)
