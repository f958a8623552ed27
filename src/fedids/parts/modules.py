"""Importing the modules that a user names, so that they register their parts.

Only a user's command or study file names modules. A recipe, a run or a message never does.
"""

import importlib
import importlib.util
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from fedids.errors import InputError

# The source that each file had when it was last run.
_LOADED: dict[Path, bytes] = {}


def load_modules(names: Iterable[str | Path], folder: Path = Path()) -> None:
    """Each is a `.py` file, relative to `folder`, or the name of a module that can be imported."""
    with tuning_jax():
        for name in map(str, names):
            if name.endswith(".py"):
                _run_file((folder / Path(name).expanduser()).resolve())
            else:
                _import(name)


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
    try:
        importlib.import_module(name)
    except ModuleNotFoundError as error:
        # A fault inside the module keeps its traceback.
        if f"{name}.".startswith(f"{error.name}."):
            raise missing from None
        raise


def _run_file(path: Path) -> None:
    """It is run again if it has changed since."""
    if not path.is_file():
        raise InputError(f"The module {path} does not exist. Check its path.")
    source = path.read_bytes()
    if _LOADED.get(path) == source:
        return
    # So that it can import the files beside it. They come last, so they hide no library.
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    importlib.invalidate_caches()
    spec = importlib.util.spec_from_file_location(_name_for(path), path)
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # From the source: cached bytecode would pass for current after an edit within the same second.
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    _LOADED[path] = source


def _name_for(path: Path) -> str:
    """The file's own name, unless importing that would give another module."""
    usable = path.stem.isidentifier() and path.stem != "__main__"
    found = importlib.util.find_spec(path.stem) if usable else None
    if found and found.origin and Path(found.origin).resolve() == path:
        return path.stem
    return f"fedids_module_{path.stem.replace('.', '_')}"
