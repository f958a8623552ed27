"""Importing the modules that a user names, so that they register their parts.

Only a user's command or study file names modules. A recipe, a run or a message never does.
"""

import importlib
import importlib.util
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from fedids.errors import InputError

_LIBRARIES = (
    sysconfig.get_path("stdlib"),
    *site.getsitepackages(),
    site.getusersitepackages(),
    str(Path(__file__).parents[1]),
)
# The folders of the modules that were named, and those of them that were put on the import path for that.
_FOLDERS: set[Path] = set()
_PUT_ON_PATH: list[str] = []
# The modules from those folders that the last study imported.
_IMPORTED: set[str] = set()


def load_modules(names: Iterable[str | Path], folder: Path = Path()) -> None:
    """Each is a `.py` file, relative to `folder`, or the name of a module that can be imported."""
    with tuning_jax():
        for name in map(str, names):
            if name.endswith(".py"):
                _run_file((folder / Path(name).expanduser()).resolve())
            else:
                _import(name)


@contextmanager
def importing_afresh() -> Iterator[None]:
    """The user's modules that are imported within are read again the next time, since they may have been edited."""
    while _IMPORTED:
        sys.modules.pop(_IMPORTED.pop(), None)
    before = set(sys.modules)
    # Cached bytecode would pass for current after an edit within the same second.
    as_it_was = sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    try:
        yield
    finally:
        sys.dont_write_bytecode = as_it_was
        for name, module in users_modules().items():
            if name not in before and _FOLDERS.intersection(_file_of(module).parents):
                _IMPORTED.add(name)


def users_modules() -> dict[str, ModuleType]:
    """Those that were loaded from Python files outside any installed library."""
    modules = {}
    for name, module in list(sys.modules.items()):
        if isinstance(module, ModuleType) and vars(module).get("__name__") == name:
            file = vars(module).get("__file__") or ""
            if file.endswith(".py") and not is_library(Path(file)):
                modules[name] = module
    return modules


def is_library(file: Path) -> bool:
    """Whether a module's file is Python's, an installed package's or fedids's own."""
    return any(file.is_relative_to(folder) for folder in _LIBRARIES)


@contextmanager
def tuning_jax() -> Iterator[None]:
    """If a user's code brings JAX in on behalf of fedids, it gets the settings that fedids would have given it."""
    had_jax = "jax" in sys.modules
    yield
    if "jax" in sys.modules and not had_jax:
        importlib.import_module("fedids.learners.networks").tune_jax()


def _import(name: str) -> None:
    missing = InputError(f"There is no module '{name}'. Give a file that ends in .py, or install the module.")
    if not all(part.isidentifier() for part in name.split(".")):
        raise missing
    if name != "__main__" and name in users_modules():
        # It may have been edited, or another module may have registered the same names since.
        del sys.modules[name]
    importlib.invalidate_caches()
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError as error:
        # A fault inside the module keeps its traceback.
        if f"{name}.".startswith(f"{error.name}."):
            raise missing from None
        raise
    if name in users_modules():
        _FOLDERS.add(_file_of(module).parent)


def _run_file(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"The module {path} does not exist. Check its path.")
    _FOLDERS.add(path.parent)
    _put_on_path(str(path.parent))
    importlib.invalidate_caches()
    spec = importlib.util.spec_from_file_location(_name_for(path), path)
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))


def _put_on_path(folder: str) -> None:
    """So that a module finds the files beside it: after every library, but before those beside earlier modules."""
    if folder in sys.path and folder not in _PUT_ON_PATH:
        return
    ours = [folder, *(entry for entry in sys.path if entry in _PUT_ON_PATH and entry != folder)]
    sys.path[:] = [entry for entry in sys.path if entry not in ours] + ours
    _PUT_ON_PATH[:] = ours


def _file_of(module: ModuleType) -> Path:
    return Path(vars(module)["__file__"]).resolve()


def _name_for(path: Path) -> str:
    """The file's own name, unless importing that would give another module."""
    usable = path.stem.isidentifier() and path.stem != "__main__"
    found = importlib.util.find_spec(path.stem) if usable else None
    if found and found.origin and Path(found.origin).resolve() == path:
        return path.stem
    return f"fedids_module_{path.stem.replace('.', '_')}"
