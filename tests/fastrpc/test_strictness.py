"""The simulated device refuses what hardware refuses."""

import subprocess
from pathlib import Path

import pytest

import hexrig
from hexrig.platforms.fastrpc.board import Board
from hexrig.platforms.fastrpc.dsps import SimulatedDsp
from hexrig_toolchain import zig
from hexrig_toolchain.linking import programs, skels

HERE, HOST = Path(__file__).parent, hexrig.Target.parse("host")
CRASHED = "8000040d Process on cDSP CRASHED\nIt crashed due to:"
ALIGNED = ("-z", "max-page-size=4096", "-z", "separate-loadable-segments")


@pytest.fixture
def call(tmp_path):
    files = SimulatedDsp(HOST).files()
    for name, path in files.items():
        (tmp_path / name).symlink_to(path)
    client = programs.link_for_cpu(
        "client", [zig.compile_c(HERE / "rogue_client.c", HOST), files["libcdsprpc.so"]], HOST
    )

    def run(method=9, *, unsigned=1, stack=-1, defines=(), link=ALIGNED, entry="entry", path="/nowhere;{}", core=66):
        (tmp_path / "board").unlink()
        (tmp_path / "board").write_bytes(Board(core).encode())
        code = zig.compile_c(HERE / "rogue_skel.c", skels.DSP, ["-mhvx", "-mhvx-length=128b", *defines])
        (tmp_path / "librogue.so").unlink(missing_ok=True)
        (tmp_path / "librogue.so").symlink_to(zig.link("rogue", ["ld.lld", "-shared", *link, code], where="the test"))
        command = [client, f"file:///librogue.so?{entry}&_dom=cdsp", str(unsigned), str(stack), str(method)]
        environment = {"LD_LIBRARY_PATH": tmp_path, "ADSP_LIBRARY_PATH": path.format(tmp_path)}
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout.strip()

    return run


@pytest.mark.parametrize(
    ("options", "answer"),
    [
        ({}, "0"),
        ({"unsigned": 0}, "80000406 librogue.so has no signature, which a signed process requires"),
        ({"defines": ["-DUNKNOWN_IMPORT"]}, "80000406 librogue.so: the DSP has no function not_in_the_firmware"),
        ({"link": ()}, "80000406 librogue.so: a segment does not start on a 4 KiB page"),
        ({"link": (*ALIGNED, "--hash-style=gnu")}, "80000406 librogue.so: it has no System V hash table"),
        ({"entry": "other"}, "80000442 librogue.so: it does not define other"),
        ({"path": "/nowhere:{}"}, "80000406 librogue.so is in no folder of"),
        ({"method": 2}, "8000040d an HVX instruction ran while HVX had no power"),
        ({"method": 3}, "0"),
        ({"method": 4}, "ffffffff qurt_hvx_lock was called while HVX had no power"),
        ({"method": 5, "core": 73}, "80000581"),
        ({"method": 5}, "0"),
        (
            {"method": 6},
            f"{CRASHED} stack overflow: a thread needs more than its 0x4000 bytes",
        ),
        ({"method": 6, "stack": 24 << 10}, "0"),
        ({"method": 7}, "0"),
        ({"method": 12}, "0"),
        ({"method": 13}, "8000040d a thread was detached"),
        ({"method": 14}, "8000040e"),
        ({"method": 15}, "8000040e"),
        ({"method": 16}, f"{CRASHED} bad memory access to 0x100"),
        ({"defines": ["-DPLAIN_MALLOC"]}, "80000406 librogue.so: the DSP has no function malloc"),
    ],
)
def test_the_firmware_answers(call, options, answer):
    assert call(**options).startswith(answer)


@pytest.mark.parametrize("method", [10, 11], ids=["predicates", "packets"])
def test_a_long_call_is_not_disturbed_by_its_counting(call, method):
    assert call(method) == "0"


def test_the_firmware_has_every_function_that_the_linker_allows(call, tmp_path):
    table = "".join(f"char {name}(); void *uses_{name} = {name};\n" for name in sorted(skels.FIRMWARE_FUNCTIONS))
    (tmp_path / "all.c").write_text(table)
    assert call(link=(*ALIGNED, zig.compile_c(tmp_path / "all.c", skels.DSP, ["-w"]))) == "0"
