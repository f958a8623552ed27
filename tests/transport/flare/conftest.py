import ctypes
import fcntl
import os
import socket
import struct

import pytest

from fedids.transport.flare import authority

NEWNET, SET_FLAGS, UP = 0x40000000, 0x8914, 1
libc = ctypes.CDLL(None)


def _own_namespace():
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


@pytest.fixture(scope="session")
def namespaces():
    """One for the whole session, because FLARE's event loop stays on the thread that it starts."""
    pytest.importorskip("nvflare")
    if not hasattr(libc, "unshare") or (outer := _own_namespace(), libc.unshare(NEWNET))[1]:
        pytest.skip("making a network namespace needs Linux and root, or `unshare -r pytest`")
    inner = _own_namespace()
    with socket.socket() as control:
        fcntl.ioctl(control, SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
    assert libc.setns(outer, NEWNET) == 0
    return outer, inner


@pytest.fixture
def loopback_only(namespaces):
    """The test, its threads and its processes see no network but a loopback of their own."""
    outer, inner = namespaces
    assert libc.setns(inner, NEWNET) == 0
    yield
    assert libc.setns(outer, NEWNET) == 0


@pytest.fixture
def federation(loopback_only, tmp_path):
    authority.init(tmp_path / "kits", "127.0.0.1", 8002, ["a", "b", "c", "d"])
    return tmp_path / "kits"
