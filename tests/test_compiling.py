import os
import subprocess
import sys

import numpy as np
import pytest

from fedids.compiling import compiled

LOOP = """
import sys

import numpy as np

from fedids.compiling import compiled

FACTOR = 2


@compiled
def times(value) -> float:
    return FACTOR * value


@compiled
def scale(values) -> None:
    for i in range(len(values)):
        values[i] = times(values[i])


scale(values := np.arange(3.0))
print(values.tolist(), "numba" in sys.modules)
"""


def run(script, **variables):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    return subprocess.run([sys.executable, script], env=environment | variables, capture_output=True, text=True)


def test_later_processes_need_no_numba_unless_the_loop_or_its_file_has_changed(tmp_path):
    script = tmp_path / "loop.py"
    script.write_text(LOOP)
    assert run(script).stdout == "[0.0, 2.0, 4.0] True\n"
    assert run(script).stdout == "[0.0, 2.0, 4.0] False\n"
    (kept,) = tmp_path.glob("__pycache__/*.loop")
    kept.write_bytes(kept.read_bytes()[:-100])
    assert run(script).stdout == "[0.0, 2.0, 4.0] True\n"
    script.write_text(LOOP.replace("FACTOR = 2", "FACTOR = 3"))
    assert run(script).stdout == "[0.0, 3.0, 6.0] True\n"


def test_it_works_where_no_folder_can_be_written(tmp_path):
    script = tmp_path / "loop.py"
    script.write_text(LOOP)
    # Files in the folders' places stop even root.
    (tmp_path / "__pycache__").touch()
    done = run(script, HOME=str(script), XDG_CACHE_HOME=str(script))
    assert done.stdout == "[0.0, 2.0, 4.0] True\n"
    assert "NUMBA_CACHE_DIR" in done.stderr


@compiled
def pick(table, row, flag, seed) -> tuple[int, int]:
    return table[row, 1, 2] if flag else -1, seed >> np.uint64(60)


@compiled
def allocating(size) -> int:
    return np.zeros(size, np.int64)[size // 2]


def test_arrays_and_numbers_arrive_as_they_were_given():
    table = np.arange(24).reshape(2, 3, 4)
    for kind in np.int16, np.int64:
        assert pick(table.astype(kind), 1, True, np.uint64(2**64 - 1)) == (18, 15)
    assert pick(table, 1, False, np.uint64(0)) == (-1, 0)
    with pytest.raises(ValueError, match="contiguous"):
        pick(table[:, ::2], 1, True, np.uint64(0))


def test_a_loop_that_needs_numbas_runtime_is_refused():
    with pytest.raises(TypeError, match="allocates or raises"):
        allocating(3)
