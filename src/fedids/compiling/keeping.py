"""A loop's machine code, kept on disk and loaded into this process."""

import ctypes
import hashlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile
from types import CodeType
from typing import Any

import llvmlite
import numpy as np
from llvmlite import binding as llvm

from fedids.compiling import Intrinsic, Kind, Loop, tell_of_no_cache

_DIGEST_BYTES = 32


def loaded(loop: Loop, kinds: Sequence[Kind]) -> Callable[..., None]:
    """A file holds a digest and then the code. It is used only if both its code and its loop are as they were."""
    function = loop.function
    variant = hashlib.sha256(repr((kinds, _processor(), sys.version)).encode()).hexdigest()[:16]
    name = f"{function.__module__}.{function.__name__}.{variant}"
    source = hashlib.sha256(b"".join([_own_source(), *_source(loop)])).digest()
    paths = [folder / f"{name}.loop" for folder in _folders(Path(function.__code__.co_filename))]
    for path in paths:
        try:
            content = path.read_bytes()
        except OSError:
            continue
        if content[:_DIGEST_BYTES] == hashlib.sha256(source + content[_DIGEST_BYTES:]).digest():
            return _linked(name, content[_DIGEST_BYTES:])

    from fedids.compiling.building import machine_code

    code = machine_code(loop, kinds, name, _machine())
    if not any(_write(path, hashlib.sha256(source + code).digest() + code) for path in paths):
        tell_of_no_cache()
    return _linked(name, code)


def _folders(module: Path) -> list[Path]:
    """Where Numba would keep it."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen)]
    own = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111  Path's needs a home.
    return [module.parent / "__pycache__", *([Path(own, "fedids", "loops")] if Path(own).is_absolute() else [])]


def _write(path: Path, content: bytes) -> bool:
    """Several commands may do so at once."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(content)
        Path(file.name).chmod(0o644)
        Path(file.name).replace(path)
    except OSError:
        return False
    return True


def _source(thing: Any, known: dict[str, Any] | None = None) -> Iterator[bytes]:
    """All that goes into the machine code: the function, the constants that it reads and the loops that it calls."""
    if isinstance(thing, Loop | Intrinsic):
        yield from _source(thing.function.__code__, thing.function.__globals__)
    elif isinstance(thing, CodeType) and known is not None:
        yield thing.co_code + repr(thing.co_names).encode()
        for part in (*thing.co_consts, *(known.get(name) for name in thing.co_names)):
            yield from _source(part, known)
    elif isinstance(thing, np.ndarray):
        yield thing.tobytes()
    elif isinstance(thing, int | float | str | tuple | np.generic):
        yield repr(thing).encode()


@cache
def _own_source() -> bytes:
    return b"".join(Path(__file__).with_name(name).read_bytes() for name in ("__init__.py", "building.py"))


@cache
def _processor() -> tuple[str, str, str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:
        features = ""
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features, llvmlite.__version__


def _machine() -> Any:
    triple, name, features, _ = _processor()
    relocation = "static" if triple.startswith("x86") else "default"
    return llvm.Target.from_triple(triple).create_target_machine(name, features, opt=3, reloc=relocation, jit=True)


@cache
def _engine() -> Any:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())


def _linked(name: str, code: bytes) -> Callable[..., None]:
    _engine().add_object_file(llvm.ObjectFileRef.from_data(code))
    _engine().finalize_object()
    return ctypes.CFUNCTYPE(None, ctypes.c_void_p)(_engine().get_function_address(name))
