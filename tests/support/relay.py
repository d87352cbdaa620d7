"""A loopback port in front of a server, through which a test counts bytes and cuts or freezes real connections."""

import socket
import threading
import time
from contextlib import suppress


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, seconds=20):
    end = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < end, "the condition never came true"
        time.sleep(0.02)
    return value


class Relay:
    def __init__(self, port, new_socket=socket.socket):
        self._upstream, self._new_socket = ("127.0.0.1", port), new_socket
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = []
        self._cut_at = {}
        self.port = self._listener.getsockname()[1]
        self.connections = 0
        self.bytes = {"up": 0, "down": 0}
        self.flowing = threading.Event()
        self.flowing.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def cut_after(self, count, direction="up"):
        self._cut_at[direction] = self.bytes[direction] + count

    def cut(self):
        sockets, self._sockets = self._sockets, []
        _shut(*sockets)

    def close(self):
        _shut(self._listener)
        self._listener.close()
        self.cut()
        self.flowing.set()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                far = self._new_socket()
                if far.connect_ex(self._upstream):
                    near.close()
                    far.close()
                    continue
                self.connections += 1
                self._sockets += [near, far]
                threading.Thread(target=self._serve, args=(near, far), daemon=True).start()

    def _serve(self, near, far):
        with near, far:
            back = threading.Thread(target=self._pump, args=(far, near, "down"), daemon=True)
            back.start()
            self._pump(near, far, "up")
            back.join()

    def _pump(self, source, sink, direction):
        buffer = memoryview(bytearray(1 << 20))
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while count := source.recv_into(buffer):
                source.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
                self.flowing.wait()
                self.bytes[direction] += count
                if self.bytes[direction] > self._cut_at.get(direction, float("inf")):
                    del self._cut_at[direction]
                    break
                sink.sendall(buffer[:count])
        _shut(source, sink)


def _shut(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
