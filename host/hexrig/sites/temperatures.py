"""One temperature from a device's many thermal zones."""

import re

THERMAL_FOLDER = "/sys/class/thermal"
# The DSP's own sensors, else the processor's, else any that is not a battery's level or a fixed limit.
_PREFERRED = ("nsp|cdsp|hvx|q6|hexagon", "cpu|soc.therm|pkg|tsens", "^(?!.*(bat|bcl|lvl|lmh|step|^soc$))")


def celsius(readings: str) -> float | None:
    """Pick the temperature nearest the DSP from words like `cdsp=41000`, or None. Sensors that are off are skipped."""
    zones = [(kind, int(value) / 1000) for kind, value in re.findall(r"(\S+)=(\d+)", readings)]
    for pattern in _PREFERRED:
        if found := [value for kind, value in zones if 1 <= value <= 150 and re.search(pattern, kind.lower())]:
            return max(found)
    return None
