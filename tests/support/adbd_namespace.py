"""Runs in adbd's own network namespace: starts it there, and hands out sockets, the only way to reach it."""

import errno
import fcntl
import os
import socket
import struct
import subprocess
import sys

SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def check_confined():
    """This process has the same preloaded library that adbd will have."""
    with socket.socket() as probe:
        probe.bind(("", 0))
        assert probe.getsockname()[0] == "127.0.0.1", "bind is not confined"
    refusal = None
    try:
        socket.socket(socket.AF_VSOCK).close()
    except OSError as error:
        refusal = error.errno
    assert refusal == errno.EAFNOSUPPORT, "vsock is not confined"


def main(descriptor, outer_namespace, program, preload, libraries):
    assert os.readlink("/proc/self/ns/net") != outer_namespace, "no namespace of its own"
    with socket.socket() as probe:
        fcntl.ioctl(probe, SIOCSIFFLAGS, struct.pack("16sh22x", b"lo", IFF_UP))
    check_confined()
    parent = socket.socket(fileno=int(descriptor))
    environment = os.environ | {"LD_PRELOAD": preload, "LD_LIBRARY_PATH": libraries}
    with subprocess.Popen([program], env=environment, stdin=subprocess.DEVNULL) as adbd:
        try:
            while parent.recv(1):
                with socket.socket() as inside:
                    socket.send_fds(parent, [b"s"], [inside.fileno()])
        finally:
            adbd.kill()


if __name__ == "__main__":
    main(*sys.argv[1:])
