"""Turns what a real DSP's timer, cycle counter and performance counters (the PMU) read into a measurement."""

import statistics

from hexrig.model.measurement import Measurement
from hexrig.protocol.report import Report

TIMER_HZ = 19_200_000
_STALLS = ("fetch_stall_cycles", "cache_stall_cycles", "interlock_stall_cycles", "hvx_stall_cycles")
# In the order of EVENTS in c/skel/counters.c.
PMU_METRICS = ("pmu_packets", *_STALLS, "instruction_cache_misses", "data_cache_misses", "memory_reads")
# The counters have 32 bits, and no core commits more than four packets in a cycle.
_MOST_CYCLES, _HIGHEST_HZ = 1 << 30, 2_500_000_000


def timed_on_dsp(report: Report) -> Measurement:
    """The samples that were taken on the DSP, around each call of the pipeline."""
    seconds = [ticks / TIMER_HZ for ticks in report.numbers("dsp")]
    cycles = [cycles for _, cycles in report.rows("dsp")]
    metrics: dict[str, float] = {"threads": report.numbers("dsp_threads")[-1]}
    notes = [] if all(cycles) else ["The DSP's cycle counter does not count, so there are no cycles."]
    if obstacle := _why_uncounted(report, max(cycles) or max(seconds) * _HIGHEST_HZ):
        notes.append(f"There are no packets, stall cycles or cache misses: {obstacle}.")
    else:
        samples = zip(*report.rows("events"), strict=True)
        metrics |= {name: statistics.median(counts) for name, counts in zip(PMU_METRICS, samples, strict=True)}
        metrics["stall_cycles"] = sum(metrics[name] for name in _STALLS)
    if late := len(report.numbers("allocated")):
        notes.append(f"{late} of the samples include the time of the firmware's allocator.")
    return Measurement(seconds=seconds, cycles=cycles if all(cycles) else None, metrics=metrics, notes=notes)


def _why_uncounted(report: Report, longest_cycles: float) -> str | None:
    if not report.last("vote_pins_clock"):
        return "the DSP's clock scaling needs its performance counters, so they are read only where the clock is held"
    if not report.rows("events"):
        return "this device does not let the process use the DSP's performance counters"
    if not report.last("events_are_good"):
        return "something else on the DSP changed its performance counters during the run"
    if longest_cycles >= _MOST_CYCLES:
        return "a call takes too long for the DSP's 32-bit performance counters"
    return None
