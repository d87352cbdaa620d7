"""An app's calls to exported libraries, on the simulated device."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import hexrig
from hexrig_toolchain import tools, zig
from hexrig_toolchain.linking import android
from support.dsp_devices import PIPELINES, bionic_stand_in

HERE = Path(__file__).parent
OWN = HERE / "pipelines.py"
STRIDED = hexrig.Workload(
    f"{OWN}:any_strides", inputs={"table": np.uint8([[1, 2, 3], [4, 5, 60]])}, constants=["table"]
)
WORKLOADS = {"scratch": f"{OWN}:scratch", "strided": STRIDED, "stray": f"{PIPELINES}:stray", "tally": f"{OWN}:tally"}


@pytest.fixture(scope="module")
def caller(tmp_path_factory):
    folder = tmp_path_factory.mktemp("an app")
    for name, workload in WORKLOADS.items():
        hexrig.build(workload, target="linux-dsp", name=name, output=folder, no_check=True)
    flags = [*zig.target_flags(hexrig.Target.parse("arm")), "-O1", "-w", f"-I{folder}", f"-I{tools.C_FOLDER}"]
    libraries = [*(folder / f"lib{name}.so" for name in WORKLOADS), "-Wl,-rpath,$ORIGIN"]
    done = zig.zig("cc", *flags, HERE / "caller.c", *libraries, "-rdynamic", "-o", folder / "caller")
    assert not done.status, done.output
    return folder / "caller"


@pytest.fixture
def play(caller, capfd):
    def play(scenes, program=caller):
        executed = hexrig.execute([program, *scenes.split()], timeout=120)
        printed = "".join(capfd.readouterr())
        assert executed.status == 0, printed
        return executed.dsp, printed

    return play


def test_each_call_is_one_call_to_the_dsp_and_touches_only_the_cells(play):
    assert play("call strides gaps query")[0].calls == 4


def test_shared_memory_is_never_copied(play):
    assert play("allocated dma_buf")[0].calls == 3


def test_nothing_is_allocated_after_the_first_call(play):
    assert play("call")[0].latest.allocations > 0
    assert play("call call")[0].latest.allocations == 0
    assert play("steady")[0].latest.allocations == 0


def test_a_call_adds_at_most_2000_packets_to_those_of_run(play):
    run = hexrig.run(WORKLOADS["scratch"], {"input": "random:256x64"}, device="sim-board", no_check=True)
    measured = run.result.packets
    usage, _ = play("steady one_thread call")
    *on_threads, on_one = (packets for packets, _, _ in usage.latest_runs[-11:])
    assert len(usage.worker_priorities) == 1 + 3
    # These tasks share the heap's lock, and how often they meet there is chance.
    for packets in (min(on_threads), on_one):
        assert measured - 2000 < packets <= measured + 2000


def test_each_task_runs_once_on_any_number_of_threads_and_its_error_is_returned(play):
    # The pipeline's own thread, and then the workers for each number in turn.
    assert len(play("tasks")[0].worker_priorities) == 1 + 3 + 1 + 6 + 0 + 2


def test_the_workers_end_with_their_session_while_another_library_keeps_the_dsp(play):
    assert len(play("read_well reopen")[0].worker_priorities) == 1 + 9 * 16


def test_a_mistake_is_an_error_in_words_and_the_next_call_works(play):
    assert play("mistakes call")[1].splitlines() == [
        "-12 The buffer 'input' is NULL.",
        "-43 The buffer 'input' has 1 dimensions, and needs 2.",
        "-3 Input buffer input has type uint8 but type of the buffer passed in is int8",
        "-4 Input buffer input is accessed at 63, which is beyond the max (1) in dimension 1",
        "-5 The buffer 'input' spans 2 GiB or more.",
    ]


def test_every_library_works_after_a_crash_or_a_restart_and_keeps_its_power_mode(play):
    usage, _ = play("turbo call strides crash call read_well restart strides allocated read_well crash threads")
    assert usage.power_calls.count("turbo") == 4


def test_power_is_held_from_the_first_call_until_the_session_is_closed(play):
    begun = ["start-up vote cancelled", "compute client"]
    usage, _ = play("call turbo call shut call shut shut")
    assert usage.power_calls == [
        *[*begun, "nominal with clock scaling", "HVX on", "1 run", "turbo", "1 run", "HVX off", "default"],
        *[*begun, "turbo", "HVX on", "1 run", "HVX off", "default"],
    ]


def test_it_lives_beside_the_apps_own_use_of_fastrpc(play):
    assert play("own_open own_call call own_call read_well shut own_call call")[0].calls == 3


def test_it_finds_its_skel_and_leaves_the_apps_variables_as_they_were(play):
    assert play("no_variables call")[0].calls == 1


def test_androids_library_works_with_a_stand_in_for_its_c_library(play, caller, tmp_path):
    folder = shutil.copytree(caller.parent, tmp_path / "app")
    hexrig.build(WORKLOADS["scratch"], target="android-dsp", name="scratch", output=folder, no_check=True)
    assert (folder / "libscratch_skel.so").read_bytes() == (caller.parent / "libscratch_skel.so").read_bytes()
    for name in android.LIBRARIES:
        shutil.copy(bionic_stand_in(), folder / name)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LD_LIBRARY_PATH", str(folder))
        assert play("call allocated crash call", folder / "caller")[0].calls == 3


def test_a_missing_skel_and_one_of_another_build_are_named(play, caller, tmp_path):
    folder = shutil.copytree(caller.parent, tmp_path / "app")
    (folder / "libstray_skel.so").unlink()
    assert f"There is no {folder}/libstray_skel.so" in play("no_dsp call", folder / "caller")[1]
    shutil.copy(folder / "libstrided_skel.so", folder / "libstray_skel.so")
    assert "libstray_skel.so is from another build" in play("no_dsp call", folder / "caller")[1]
