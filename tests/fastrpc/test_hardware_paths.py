"""What hexrig does for a real phone or board, as far as QEMU and the simulated vendor software can show it."""

import sys

import pytest

import hexrig
from hexrig.config.model import DeviceConfig
from hexrig.devices.device import device_from
from hexrig.platforms.fastrpc.board import Board
from hexrig.platforms.fastrpc.dsps import ARM_LINUX, SimulatedDsp
from hexrig.platforms.fastrpc.probe import probe_dsp
from hexrig_toolchain import tools
from support.dsp_devices import BRIGHTEN, PretendHardware, pretend_hardware


@pytest.mark.parametrize("system", ["linux", "android"])
def test_the_dsp_gives_time_cycles_and_its_clock(system):
    device = pretend_hardware(PretendHardware(system))
    result = hexrig.run(*BRIGHTEN, device=device, iterations=7, power="nominal").result
    assert (result.status, result.packets) == ("passed", None)
    assert len(result.seconds) == len(result.cycles) == 7
    # To one tick of the 19.2 MHz timer.
    assert result.seconds == pytest.approx([cycles / 960e6 for cycles in result.cycles], abs=53e-9)
    assert result.metrics["round_trip_microseconds"] > 0
    assert (result.power.applied, result.power.clock_hz, result.power.calls) == (True, 960_000_000, [])


@pytest.mark.parametrize("system", ["linux", "android"])
def test_offload_gives_the_whole_time_and_the_dsps_part(system):
    device = pretend_hardware(PretendHardware(system))
    result = hexrig.run(*BRIGHTEN, device=device, target="offload", iterations=5).result
    assert (result.status, result.packets, len(result.seconds)) == ("passed", None, 5)
    assert result.halide_target.startswith(f"arm-64-{system}-hvx")
    assert result.metrics["dsp_calls"] == 1
    assert 0 < result.metrics["dsp_microseconds"] < min(result.seconds) * 1e6


def test_the_arm_runner_works_on_android():
    result = hexrig.run(*BRIGHTEN, device=pretend_hardware(PretendHardware("android")), target="arm").result
    assert (result.status, result.halide_target) == ("passed", "arm-64-android")


def test_dsp_folders_are_joined_in_both_variables():
    device = pretend_hardware(dsp_library_path=("/vendor/dsp/cdsp", "/odm/lib/rfsa"))
    hexrig.run(*BRIGHTEN, device=device)
    launch = device.site.launches[-1]
    joined = "{folder};/vendor/dsp/cdsp;/odm/lib/rfsa"
    assert launch.environment == {"DSP_LIBRARY_PATH": joined, "ADSP_LIBRARY_PATH": joined}
    assert "/vendor/lib64" not in " ".join(launch.command)


def test_a_refusal_comes_with_the_matching_log_lines():
    log = "I wifi: scanning\nE adsprpc: signature verify start failed for libhexrig_skel.so"
    site = PretendHardware(vendor=SimulatedDsp(ARM_LINUX, board=Board(allows_unsigned=False)).files(), log=log)
    with pytest.raises(hexrig.DeviceError, match="signature verify start failed") as raised:
        hexrig.run(*BRIGHTEN, device=pretend_hardware(site))
    assert "wifi" not in str(raised.value)


def test_a_device_without_the_vendors_library():
    device = pretend_hardware(PretendHardware(vendor={}))
    with pytest.raises(hexrig.DeviceError, match=r"FastRPC library cannot be loaded \(libcdsprpc.so"):
        hexrig.run(*BRIGHTEN, device=device)
    assert not probe_dsp(device.dsp(), device.site).has_library


def test_a_computer_with_no_dsp_is_refused():
    with pytest.raises(hexrig.UsageError, match="simulator: fastrpc"):
        hexrig.run(*BRIGHTEN, device=device_from("desk", DeviceConfig()))


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def test_the_newest_linker_of_the_sdk_and_the_signer_make_the_skel(tmp_path):
    lld = f"{tools.package_folder('ziglang') / 'zig'} ld.lld -z max-page-size=4096 -z separate-loadable-segments"
    script(tmp_path / "sdk/tools/HEXAGON_Tools/8.8.06/Tools/bin/hexagon-link", "exit 1")
    script(
        tmp_path / "sdk/tools/HEXAGON_Tools/19.0.07/Tools/bin/hexagon-link", f'{lld} "$@" && touch {tmp_path}/linked'
    )
    for signature in ("first", "second"):
        signer = script(tmp_path / "sign", f'cp "$1" "$2" && printf {signature} >> "$2"')
        device = pretend_hardware(sdk=str(tmp_path / "sdk"), sign=(str(signer),))
        assert hexrig.run(*BRIGHTEN, device=device).result.status == "passed"
        assert device.site.launches[-1].files["libhexrig_skel.so"].read_bytes().endswith(signature.encode())
    assert (tmp_path / "linked").exists()


@pytest.mark.parametrize(
    ("settings", "error", "words"),
    [
        ({"sdk": "/no/such/sdk"}, hexrig.HexrigError, "is not a Hexagon SDK"),
        ({"linker": ("no-such-linker",)}, hexrig.UsageError, "'linker' command, no-such-linker, cannot start"),
        ({"sign": (sys.executable, "-c", "exit('no key')")}, hexrig.BuildError, "(?s)status 1.*no key"),
        ({"sign": ("true",)}, hexrig.BuildError, "did not write libhexrig_skel.so"),
    ],
)
def test_a_broken_hook_is_named(settings, error, words):
    with pytest.raises(error, match=words):
        hexrig.run(*BRIGHTEN, device=pretend_hardware(**settings))
