"""A client of ssh-agent. paramiko's finds the agent only through the environment, and mistakes its certificates."""

import socket

from paramiko import Message

_LIST, _LISTED, _SIGN, _SIGNED = 11, 12, 13, 14
_RSA_FLAGS = {"rsa-sha2-256": 2, "rsa-sha2-512": 4}
# The agent may wait for the user to confirm, or to touch a token.
_LONGEST_SECONDS = 120


class Agent:
    """The agent that listens at `path`. Its methods raise OSError where it cannot be reached, or refuses."""

    def __init__(self, path: str) -> None:
        self._path = path

    def keys(self) -> list[bytes]:
        """The public keys and the certificates that it holds, in ssh's wire format."""
        reply = self._ask(bytes([_LIST]), _LISTED)
        keys = []
        for _ in range(reply.get_int()):
            keys.append(reply.get_binary())
            reply.get_binary()  # the comment
        return keys

    def sign(self, key: bytes, data: bytes, algorithm: str) -> bytes:
        """Have it sign `data` with the private half of `key`."""
        request = Message()
        request.add_byte(bytes([_SIGN]))
        request.add_string(key)
        request.add_string(data)
        request.add_int(_RSA_FLAGS.get(algorithm.partition("-cert")[0], 0))
        return self._ask(request.asbytes(), _SIGNED).get_binary()

    def _ask(self, request: bytes, expected: int) -> Message:
        with socket.socket(socket.AF_UNIX) as link:
            link.settimeout(_LONGEST_SECONDS)
            link.connect(self._path)
            link.sendall(len(request).to_bytes(4) + request)
            with link.makefile("rb") as stream:
                reply = stream.read(int.from_bytes(stream.read(4)))
        if reply[:1] != bytes([expected]):
            raise OSError("it refused")
        return Message(reply[1:])
