"""Finding the device, and what is said when it is not ready."""

import socket
import struct
import threading
from contextlib import closing, suppress

import pytest

from hexrig.config.model import AdbConfig, DeviceConfig
from hexrig.sites.remote import open_site
from hexrig.transports import open_transport
from hexrig.transports.adb import AdbTransport
from hexrig.transports.base import Deadline
from hexrig_toolchain.errors import DeviceError, TransientError
from support.adbd import running_adb_server
from support.relay import Relay, free_port


def connect(**settings):
    return AdbTransport(AdbConfig(**settings)).connect()


def test_none_one_and_two_devices_on_a_real_server(adbd, tmp_path, monkeypatch):
    with running_adb_server(tmp_path) as own, closing(Relay(adbd.relay.port)) as second:
        server = f"127.0.0.1:{own.port}"
        with pytest.raises(TransientError, match=r"no device \(attached: none\)"):
            connect(server=server)
        with pytest.raises(TransientError, match="Check the address"):
            connect(server=server, address=f"127.0.0.1:{free_port()}")
        assert connect(server=server, address=adbd.address) == connect(server=server) == adbd.address
        with pytest.raises(TransientError, match=f"no device 0123456 .attached: {adbd.address}"):
            connect(server=server, serial="0123456")
        connect(server=server, serial=f"127.0.0.1:{second.port}")
        with pytest.raises(DeviceError, match=r"more than one device.*serial"):
            connect(server=server)
        monkeypatch.setenv("ANDROID_SERIAL", adbd.address)
        assert connect(server=server) == adbd.address


def test_a_device_that_has_not_authorised_this_computer(tmp_path):
    def demand_a_signature():
        with suppress(OSError, struct.error), listener.accept()[0] as connection, connection.makefile("rb") as stream:
            while True:
                command, kind, _, length, _, _ = struct.unpack("<4s5I", stream.read(24))
                stream.read(length)
                if (command, kind) != (b"AUTH", 3):  # the public key, at which a phone shows its dialog
                    word = int.from_bytes(b"AUTH", "little")
                    connection.sendall(struct.pack("<6I", word, 1, 0, 20, 0, word ^ 0xFFFFFFFF) + bytes(20))

    with socket.create_server(("127.0.0.1", 0)) as listener, running_adb_server(tmp_path) as server:
        threading.Thread(target=demand_a_signature, daemon=True).start()
        with pytest.raises(DeviceError, match=r"'unauthorized'.*Allow USB debugging"):
            connect(server=f"127.0.0.1:{server.port}", address=f"127.0.0.1:{listener.getsockname()[1]}")


def stand_in(folder, state, otherwise=":"):
    """USB states cannot be had without USB."""
    program = folder / "adb"
    listing = f"List of devices attached\n0123456   {state} usb:1-2 model:Pixel_8 transport_id:1"
    program.write_text(f"#!/bin/sh\nif [ $1 = devices ]; then echo '{listing}'; else {otherwise}; fi\n")
    program.chmod(0o700)
    return str(program)


@pytest.mark.parametrize(
    ("state", "kind", "advice"),
    [
        ("offline", TransientError, "adb reconnect"),
        ("no permissions (user in plugdev group); see [url]", DeviceError, "udev rule"),
        ("recovery", DeviceError, "Boot it"),
    ],
)
def test_usb_states_are_explained(tmp_path, state, kind, advice):
    with pytest.raises(DeviceError, match=advice) as raised:
        connect(serial="0123456", program=stand_in(tmp_path, state))
    assert raised.type is kind


def test_android_is_recognised(tmp_path):
    (tmp_path / "getprop").write_text(
        '#!/bin/sh\ncase $1 in *release) echo 14;; *abi) echo arm64-v8a;; ro.product.model) echo "Pixel 8";; esac\n'
    )
    (tmp_path / "getprop").chmod(0o700)
    program = stand_in(tmp_path, "device", f'[ "$2" = 0123456 ] && PATH={tmp_path}:$PATH exec sh')
    system = open_site("phone", DeviceConfig(adb=AdbConfig("0123456", program=program))).system()
    assert (system.os, system.facts["android"], system.facts["model"]) == ("android", "14", "Pixel 8")


@pytest.mark.parametrize("name", ["", "model name\t: ARMv8 Processor rev 14\n"])
def test_an_arm_processors_features_are_read(tmp_path, name):
    (tmp_path / "cpuinfo").write_text(f"processor\t: 0\n{name}BogoMIPS\t: 38.40\nFeatures\t: fp asimddp\n\n" * 2)
    program = stand_in(tmp_path, "device", f"sed -u 's|/proc/cpuinfo|{tmp_path}/cpuinfo|; /^exit$/{{n;q}}' | sh")
    system = open_site("phone", DeviceConfig(adb=AdbConfig("0123456", program=program))).system()
    assert (system.cpu_features, system.facts["model"]) == ({"fp", "asimddp"}, name.partition(": ")[2].strip())


def test_a_missing_program_and_a_missing_server_are_named():
    with pytest.raises(DeviceError, match="Install adb"):
        connect(program="no-such-adb")
    with pytest.raises(DeviceError, match="Cannot reach the adb server"):
        connect(server=f"127.0.0.1:{free_port()}")


def test_a_transfer_that_the_device_refuses_is_not_transient(remote, tmp_path):
    (tmp_path / "file").write_bytes(bytes(3_000_000))
    with closing(open_transport(remote.config())) as transport:
        for copy, *places in [
            (transport.put, tmp_path / "file", f"{tmp_path}/file/below"),
            (transport.get, f"{tmp_path}/absent", tmp_path / "copy"),
        ]:
            with pytest.raises(DeviceError, match=r"Not a directory|No such file|nonexistent") as raised:
                copy(*places, Deadline(20))
            assert raised.type is DeviceError
