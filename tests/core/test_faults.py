"""Nothing wrong passes, and every failure says what it was."""

import numpy as np
import pytest

import hexrig

COPY, OVERRUN, UNDERRUN, WRITE_INPUT, CRASH, HANG, FAIL_LATER, HEAP_OVERRUN, USE_REGISTER, BIG_STACK = range(10)
PRINT, SPIN = 10, 100


@pytest.fixture
def faulty(generators):
    return lambda fault, **options: hexrig.run(
        f"{generators}/faults.py:faulty", {"fault": fault, "output": "64x4"}, **options
    )


@pytest.fixture
def external(generators):
    def run(mode, size=101, whole=False, **options):
        data = np.arange(size, dtype=np.uint8)
        workload = hexrig.Workload(
            f"{generators}/faults.py:external",
            inputs={"input": data, "mode": mode},
            reference=lambda input: input,
            c_sources=[generators / "faults.c"],
        )
        made = hexrig.run(workload, **options)
        return made if whole else made.result

    return run


def test_a_mismatch_gives_the_count_the_place_and_both_values(faulty):
    run = faulty("differs")
    (mismatch,) = run.result.validation.mismatches
    right = int(run.inputs["input"][2, 5])
    assert run.result.status == "failed"
    assert (mismatch.count, mismatch.total, mismatch.first) == (2, 256, [5, 2])
    assert (mismatch.actual, mismatch.expected) == ((right + 1) % 256, right)
    assert run.result.validation.picture


@pytest.mark.parametrize("target", ["hexagon", "host"])
def test_unwritten_cells_fail_though_the_host_build_leaves_them_too(faulty, target):
    (nothing,) = faulty("nothing", target=target).result.validation.mismatches
    assert (nothing.count, nothing.unwritten, nothing.first) == (256, 256, [0, 0])
    # Every other cell is given the poison's own value.
    (partial,) = faulty("partial", target=target).result.validation.mismatches
    assert (partial.count, partial.unwritten, partial.first) == (1, 1, [7, 3])


def test_weak_checks_say_so(faulty):
    notes = " ".join(faulty("saturated").result.notes)
    assert "proves nothing" in notes
    assert "proves nothing" not in " ".join(faulty("none").result.notes)


def test_a_scalar_pipeline_says_that_no_hvx_ran(external):
    result = external(COPY)
    assert (result.status, result.hvx_instructions) == ("passed", 0)
    assert any("No HVX instruction ran" in note for note in result.notes)


@pytest.mark.parametrize("target", ["hexagon", "arm", "host"])
@pytest.mark.parametrize(
    ("mode", "size", "message"),
    [
        (OVERRUN, 101, "past the end of 'output'"),
        (OVERRUN, 128, "outside 'output', at byte 128"),
        (UNDERRUN, 101, "outside 'output', at byte -3"),
        (WRITE_INPUT, 101, "wrote to its input"),
        (HEAP_OVERRUN, 101, "heap"),
    ],
)
def test_stray_writes_fail(external, target, mode, size, message):
    result = external(mode, size, target=target)
    assert result.status == "failed"
    assert message in result.error


@pytest.mark.parametrize("target", ["hexagon", "arm", "host"])
def test_a_crash_names_its_function(external, target):
    with pytest.raises(
        hexrig.DeviceError,
        match=r"(?s)SIGSEGV in misbehave, which computes .* 'output', at address 0x8.*null.*so far so good",
    ):
        external(CRASH, target=target)


@pytest.mark.parametrize("target", ["hexagon", "host"])
def test_a_printed_line_comes_once(external, target):
    assert external(PRINT, whole=True, target=target).text == "so far so good"


def test_a_register_that_was_never_set_crashes(external):
    with pytest.raises(hexrig.DeviceError, match="callee-saved register"):
        external(USE_REGISTER)


def test_a_hang_ends_at_the_deadline(external):
    external(COPY)
    with pytest.raises(hexrig.DeviceError, match="did not end within 1 s"):
        external(HANG, timeout=1)


def test_an_error_during_timing_gives_its_message_and_no_time(external):
    with pytest.raises(hexrig.DeviceError, match="worn out"):
        external(FAIL_LATER, target="host")


def test_a_failed_requirement_gives_halides_message(faulty):
    with pytest.raises(hexrig.DeviceError, match=r"Requirement Failed.*4242"):
        faulty("requirement")


@pytest.mark.parametrize(
    ("fault", "message"), [("floats", "HVX has no floats before v68.*fixed point"), ("abort", "died of SIGABRT")]
)
def test_build_failures(faulty, fault, message):
    with pytest.raises(hexrig.BuildError, match=message):
        faulty(fault)


def test_a_generator_that_never_returns(faulty):
    faulty("none")
    with pytest.raises(hexrig.BuildError, match="did not end within 2 s"):
        faulty("endless", timeout=2)


def test_float_vectors_on_v68_say_that_qemu_cannot_run_them(faulty):
    with pytest.raises(hexrig.DeviceError, match="QEMU cannot run the float vectors"):
        faulty("floats", target="hexagon-hvx_v68")


def test_a_function_that_the_dsp_lacks_is_named_at_link_time(generators):
    with pytest.raises(hexrig.BuildError, match="calls gettimeofday, which the DSP does not have"):
        hexrig.run(f"{generators}/faults.py:external", {"function": "gettimeofday"})


def test_counts_are_exact(external):
    """Each step adds 65,536 turns of a one-packet loop, and the few packets round it."""
    counts = [external(SPIN + steps).packets for steps in (16, 32, 48, 16)]
    assert counts[0] == counts[3]
    assert counts[2] - counts[1] == counts[1] - counts[0]
    assert 0 <= counts[1] - counts[0] - 16 * 65536 <= 16 * 4


def test_the_timer_that_catches_wraps_adds_nothing_to_the_count(external):
    small, double = (external(SPIN + steps, no_check=True).packets for steps in (16, 32))
    assert external(SPIN + 16 * 151, no_check=True).packets == small + 150 * (double - small)


def test_peak_stack_and_heap(external, generators):
    result = external(BIG_STACK)
    assert 360_000 < result.stack_bytes < 362_000
    assert any("QuRT" in note for note in result.notes)
    assert hexrig.run(generators / "blur.py", {"output": "1000x4"}).result.heap_bytes in range(6000, 6400)


def test_real_threads_are_validated_and_leave_the_count_alone(generators):
    serial, threaded = (hexrig.run(generators / "blur.py", threads=threads).result for threads in (None, 4))
    assert (threaded.status, threaded.packets) == ("passed", serial.packets)
    assert "A run on 4 threads passed too." in threaded.notes


def test_a_generator_whose_arguments_depend_on_its_target_is_checked(generators):
    result = hexrig.run(f"{generators}/faults.py:packed", {"input": "random:16x2"}).result
    assert (result.status, result.validation.against) == ("passed", "host")
