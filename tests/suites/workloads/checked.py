"""scale.py with a reference, a declared search, and a parameter that changes nothing."""

import hexrig


def workload(lanes: int = 128, fault: str = "none", label: int = 0) -> hexrig.Workload:
    return hexrig.Workload(
        "scale.py",
        params={"lanes": lanes, "fault": fault},
        reference=lambda input, shift: (input >> shift) * 3 + 5,
        search={"lanes": [8, 128]},
    )
