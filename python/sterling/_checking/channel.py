"""Messages between a program and its observer. See src/plugin/observing/channel.h."""

import contextlib
import dataclasses
import json
import math
import secrets
import selectors
import socket
import struct
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]

CLUSTER_OP = "_SterlingCluster"
"""The op by which a message names a cluster."""

_NUMBER = struct.Struct("=q")
_LOOPBACK = "127.0.0.1"
_SECONDS_FOR_THE_SECRET = 10
_LONGEST_SOCKET_FOLDER = 60
_MOST_GATHERED_BYTES = 1 << 16
# Windows refuses this flag on a socket that has a timeout.
_WAIT_FOR_ALL = 0 if sys.platform == "win32" else socket.MSG_WAITALL
ALIGNMENT = 64
"""TensorFlow can use an array's memory without a copy if it starts at a multiple of this."""


@dataclasses.dataclass(frozen=True)
class Tensor:
    role: str
    value: Array
    tag: str = ""


@dataclasses.dataclass(frozen=True)
class Message:
    kind: str
    texts: list[bytes]
    tensors: list[Tensor]

    def text(self, index: int) -> str:
        return self.texts[index].decode(errors="replace")


Handler = Callable[[Message], None]


class Channel:
    """One end of a connection. Its methods raise ConnectionError once the other end has closed."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self._unread = memoryview(b"")

    @property
    def has_unread(self) -> bool:
        """Whether another message has begun, of which the socket itself may show nothing."""
        return bool(self._unread)

    @classmethod
    def to(cls, address: str) -> "Channel":
        if sys.platform == "win32":
            port, secret = address.split()
            connection = socket.create_connection((_LOOPBACK, int(port)))
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.sendall(secret.encode())
        else:
            connection = socket.socket(socket.AF_UNIX)
            connection.connect(address)
        return cls(connection)

    def send(self, kind: str, *texts: str | bytes, tensors: Sequence[Tensor] = ()) -> None:
        pending = bytearray()
        for part in _parts([kind, *texts], tensors):
            if isinstance(part, int):
                pending += _NUMBER.pack(part)
                continue
            data = memoryview(part.encode() if isinstance(part, str) else part)
            pending += _NUMBER.pack(data.nbytes)
            if data.nbytes <= _MOST_GATHERED_BYTES:
                pending += data
            else:
                self.socket.sendall(pending)
                self.socket.sendall(data)
                pending.clear()
        self.socket.sendall(pending)

    def receive(self) -> Message:
        kind, *texts = [self._text() for _ in range(self._number())]
        return Message(kind.decode(), texts, [self._tensor() for _ in range(self._number())])

    def _tensor(self) -> Tensor:
        import tensorflow as tf

        role, tag = (self._text().decode() for _ in range(2))
        dtype = tf.as_dtype(self._number())
        shape = [self._number() for _ in range(self._number())]
        data = self._bytes(self._number())
        if dtype == tf.string:
            data = np.array([text.encode("latin-1") for text in json.loads(data.tobytes())], object)
            return Tensor(role, data.reshape(shape), tag)
        return Tensor(role, data.view(dtype.as_numpy_dtype).reshape(shape), tag)

    def _number(self) -> int:
        return int(_NUMBER.unpack(self._small(_NUMBER.size))[0])

    def _text(self) -> bytes:
        size = self._number()
        return self._small(size) if size <= _MOST_GATHERED_BYTES else self._bytes(size).tobytes()

    def _small(self, size: int) -> bytes:
        """Reads ahead, since a tensor has ten small parts and a step has a thousand tensors."""
        while len(self._unread) < size:
            more = self.socket.recv(_MOST_GATHERED_BYTES)
            if not more:
                raise ConnectionError("the other process has gone")
            self._unread = memoryview(bytes(self._unread) + more)
        data, self._unread = self._unread[:size], self._unread[size:]
        return bytes(data)

    def _bytes(self, size: int) -> Array:
        data = aligned_bytes(size)
        start, self._unread = self._unread[:size], self._unread[size:]
        data.data[: len(start)] = start
        rest = data.data[len(start) :]
        while rest:
            count = self.socket.recv_into(rest, 0, _WAIT_FOR_ALL)
            if count == 0:
                raise ConnectionError("the other process has gone")
            rest = rest[count:]
        return data


def aligned_bytes(size: int) -> Array:
    """Unset memory, which starts at a multiple of `ALIGNMENT`."""
    room = np.empty(size + ALIGNMENT, np.uint8)
    return room[-room.ctypes.data % ALIGNMENT :][:size]


def aligned_empty(shape: Sequence[int], dtype: np.dtype) -> Array:
    return aligned_bytes(math.prod(shape) * dtype.itemsize).view(dtype).reshape(shape)


def _parts(texts: list[str | bytes], tensors: Sequence[Tensor]) -> Iterator[Any]:
    yield from (len(texts), *texts, len(tensors))
    for tensor in tensors:
        import tensorflow as tf

        value = tensor.value
        dtype = tf.as_dtype(value.dtype)
        yield from (tensor.role, tensor.tag, dtype.as_datatype_enum, value.ndim, *value.shape)
        if dtype == tf.string:
            yield json.dumps([text.decode("latin-1") for text in value.flat])
        else:
            yield np.ascontiguousarray(value).reshape(math.prod(value.shape)).view(np.uint8)


@contextlib.contextmanager
def listening() -> Iterator[tuple[socket.socket, str]]:
    """A socket that only this user can use, and its address. See src/os/local_socket.h."""
    if sys.platform == "win32":
        with socket.create_server((_LOOPBACK, 0), backlog=64) as listener:
            yield listener, f"{listener.getsockname()[1]} {secrets.token_hex()}"
        return
    parent = None if len(tempfile.gettempdir()) <= _LONGEST_SOCKET_FOLDER else "/tmp"
    with (
        tempfile.TemporaryDirectory(prefix="sterling-", dir=parent) as folder,
        socket.socket(socket.AF_UNIX) as listener,
    ):
        listener.bind(str(Path(folder, "socket")))
        listener.listen(64)
        yield listener, listener.getsockname()


def _is_admitted(connection: socket.socket, address: str) -> bool:
    """Any user can reach a port, so a connection to one must start with the address's secret."""
    if connection.family != socket.AF_INET:
        return True
    secret = address.split()[1].encode()
    try:
        connection.settimeout(_SECONDS_FOR_THE_SECRET)
        given = Channel(connection)._bytes(len(secret)).tobytes()
        connection.settimeout(None)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    except OSError:
        return False
    return secrets.compare_digest(given, secret)


def serve(
    listener: socket.socket,
    address: str,
    stop: socket.socket,
    connect: Callable[[Channel], Handler],
) -> None:
    """Passes each connection's messages to its handler, until only `stop` is left readable."""
    with selectors.DefaultSelector() as selector:
        selector.register(listener, selectors.EVENT_READ)
        selector.register(stop, selectors.EVENT_READ)
        while ready := [key for key, _ in selector.select() if key.fileobj is not stop]:
            for key in ready:
                if key.fileobj is listener:
                    channel = Channel(listener.accept()[0])
                    if not _is_admitted(channel.socket, address):
                        channel.socket.close()
                        continue
                    selector.register(
                        channel.socket, selectors.EVENT_READ, (channel, connect(channel))
                    )
                    continue
                channel, handle = key.data
                try:
                    handle(channel.receive())
                    while channel.has_unread:
                        handle(channel.receive())
                except ConnectionError:
                    selector.unregister(channel.socket)
                    channel.socket.close()
