"""A scalar that nobody gave is 0, which can make every output 0 and so every schedule right."""

from collections.abc import Mapping

from hexrig.binding.bind import Bound
from hexrig.binding.references import members_of
from hexrig.checking.validation import weakness
from hexrig.loading.cases import Case
from hexrig.model.workload import Array
from hexrig.protocol.signature import Kind

# Neither neutral, like 1, nor large enough to overflow or to shift everything away.
_OTHER_VALUE = 3


def other_values(case: Case, bound: Bound) -> dict[str, object]:
    """Another value, within its range, for each scalar that has none of its own."""
    scalars = {each.name: each for each in bound.call.signature if each.kind == Kind.SCALAR and not each.is_handle}
    given = {member for name in (*case.bindings, *case.workload.inputs) for member in members_of(name, scalars)}
    return {
        name: True
        if each.dtype.kind == "b"
        else min(max(_OTHER_VALUE, limits.get("min", 0)), limits.get("max", _OTHER_VALUE))
        for name, each in scalars.items()
        for limits in [each.scalars]
        if name not in given and "estimate" not in limits and not limits.get("default") and not bound.call.values[name]
    }


def proves_little(outputs: Mapping[str, Array]) -> bool:
    """Whether an output is constant, saturated or NaN."""
    return any(weakness(name, values) or not values.any() for name, values in outputs.items())
