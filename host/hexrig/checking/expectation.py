"""What a run's outputs should be: by the workload's reference, or else by its algorithm on this computer."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from hexrig.model.workload import Array


@dataclass(frozen=True)
class Expectation:
    """The right outputs, which are computed when they are first needed."""

    against: Literal["reference", "host"]
    compute: Callable[[], dict[str, Array]]

    @cached_property
    def outputs(self) -> dict[str, Array]:
        return self.compute()
