"""Judges what one run gave."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from hexrig.checking import rounding, validation
from hexrig.checking.expectation import Expectation
from hexrig.checking.nudges import Nudges
from hexrig.formats.pictures import difference_picture
from hexrig.loading.catalog import users_code
from hexrig.model.layouts import Region
from hexrig.model.results import Validation
from hexrig.model.workload import Array, Review, Tolerance, Workload
from hexrig_toolchain.errors import UsageError


@dataclass(frozen=True)
class Observation:
    """What one run gave."""

    outputs: dict[str, Array]  # the part of each that was asked for
    unwritten: Mapping[str, Array] = field(default_factory=dict)  # marks the cells that were never written
    faults: list[str] = field(default_factory=list)  # what the runner's guards caught


@dataclass
class Verdict:
    """What a check found in one run. The run is right when there are no failures."""

    validation: Validation
    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    review: Review = field(default_factory=Review)


@dataclass(frozen=True)
class Check:
    """Everything by which a run is judged. It never runs the pipeline itself."""

    workload: Workload
    regions: Mapping[str, Region]  # of the outputs, for coordinates
    expectation: Expectation | None  # None where the user asked for no check
    tolerance: float | Tolerance | None = None  # over the workload's own
    nudges: Nudges | None = None  # tells the rounding of floats from faults, where their values alone cannot

    @property
    def expected(self) -> dict[str, Array]:
        """The right outputs by name, or none where there is nothing to compare with."""
        return self.expectation.outputs if self.expectation else {}

    def judge(self, seen: Observation) -> Verdict:
        """Compare each output, and then let the workload review them."""
        verdict = Verdict(Validation(self.expectation.against if self.expectation else "none"))
        asked = self.workload.tolerance if self.tolerance is None else self.tolerance
        if callable(asked):
            with users_code("The tolerance"):
                asked = asked(seen.outputs) if self.expectation else None
        for name, actual in seen.outputs.items():
            own = asked.get(name) if isinstance(asked, Mapping) else asked
            self._compare(name, actual, own, seen.unwritten.get(name), verdict)
        verdict.failures += seen.faults
        if self.workload.review and self.expectation and not verdict.failures:
            with users_code("The review"):
                verdict.review = self.workload.review(seen.outputs)
            if not isinstance(verdict.review, Review):
                raise UsageError(f"The review must return a hexrig.Review, not {type(verdict.review).__name__}.")
            verdict.notes += verdict.review.notes
            verdict.failures += [verdict.review.failure] if verdict.review.failure else []
        return verdict

    def _compare(
        self, name: str, actual: Array, asked: float | Tolerance | None, unwritten: Array | None, verdict: Verdict
    ) -> None:
        record, expected = verdict.validation, self.expected.get(name, actual)
        tolerance = rounding.tolerance_for(asked, actual, expected, self.nudges, name)
        record.absolute = max(record.absolute, float(np.max(tolerance.absolute)))
        record.relative = max(record.relative, tolerance.relative)
        if mismatch := validation.compare(name, actual, expected, tolerance, self.regions[name], unwritten):
            record.mismatches.append(mismatch)
            wrong = validation.wrong_mask(actual, expected, tolerance) | (False if unwritten is None else unwritten)
            mismatch.picture = difference_picture(expected, wrong, self.regions[name])
            record.picture = record.picture or mismatch.picture.png
            verdict.failures.append(validation.describe_mismatch(mismatch))
        elif self.expectation and (weakness := validation.weakness(name, actual)):
            verdict.notes.append(weakness)
