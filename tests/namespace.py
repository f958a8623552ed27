"""A network of its own for each test that opens sockets, as `unshare -n` would give."""

import ctypes
import fcntl
import os
import socket
import struct
import time
from contextlib import contextmanager
from functools import cache

import pytest

NEWNET, SET_FLAGS, UP = 0x40000000, 0x8914, 1
OWN = "/proc/thread-self/ns/net"
libc = ctypes.CDLL(None)


@cache
def _namespaces():
    """One for the whole session, because FLARE's event loop stays in the one where its thread started."""
    outer = os.open(OWN, os.O_RDONLY) if hasattr(libc, "unshare") else None
    if outer is None or libc.unshare(NEWNET):
        pytest.skip("making a network namespace needs Linux and root, or `unshare -rn pytest`")
    with socket.socket() as control:
        fcntl.ioctl(control, SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
    return outer, os.open(OWN, os.O_RDONLY)


@contextmanager
def loopback_only():
    """This thread, and the threads and processes that it starts, see no network but a loopback of their own."""
    outer, inner = _namespaces()
    assert libc.setns(inner, NEWNET) == 0
    try:
        yield
    finally:
        assert libc.setns(outer, NEWNET) == 0


def eventually(condition, patience=180):
    end = time.monotonic() + patience
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.02)
