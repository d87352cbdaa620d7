"""The record has room for 4,096 events, and programs make more."""

import struct

from hexrig.platforms.fastrpc.dsp_record import read_record

RUN, ON, OFF, TURBO, DEFAULT = (1, 10, 20, 5), (2, 1, 0, 0), (2, 0, 0, 0), (4, 6, 0, 10), (4, 0, 1, -1)


def recorded(path, events):
    kept = [(0, 0, 0, 0)] * 4096
    for index, event in enumerate(events):
        kept[index if index < 4096 else 2048 + index % 2048] = event
    runs = events.count(RUN)
    header = struct.pack("<9q", len(events), runs, 10 * runs, 20 * runs, 5 * runs, 0, 0, 0, 0)
    path.write_bytes(header + b"".join(struct.pack("<4q", *event) for event in kept))
    return read_record(path)


def test_a_long_benchmark_keeps_its_start_its_end_and_its_count(tmp_path):
    usage = recorded(tmp_path / "record", [TURBO, ON, *[RUN] * 10_001, OFF, DEFAULT])
    assert usage.power_calls == ["turbo", "HVX on", "10001 runs", "HVX off", "default"]


def test_power_calls_that_had_no_room_are_counted(tmp_path):
    calls = recorded(tmp_path / "record", [ON, RUN, OFF] * 3000).power_calls
    assert "(1634 runs and 3270 other calls are not listed)" in calls
    assert calls[-1] == "682 runs, each with HVX on and off"
