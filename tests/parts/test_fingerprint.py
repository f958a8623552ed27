import sys

import pytest

from fedids import InputError
from fedids.parts.fingerprint import digest
from fedids.parts.modules import load_modules

HELPER = """
SCALE = 2

def far(x):
    return x * SCALE

def late(x):
    return x - 1
"""
MODULE = """
import functools
import logging
import re
import types

import equinox as eqx
import jax
import numpy as np

import helper_of_mine
from fedids.recipes.groups import Group, setting

TABLE = np.array([1, 2])
NAMES = {"a", "b", "c"}
CHOICES = types.SimpleNamespace(depth=12)
PATTERN = re.compile("ab+")
log = logging.getLogger("mine")

@functools.cache
def cached(x, power=3):
    return x**power

@jax.jit
def jitted(x):
    return x + 4

def unrelated():
    return 5

def maker(k):
    return lambda x: x * k

made = maker(6)

class Net(eqx.Module):
    def __call__(self, x):
        return x * 8

    def inner(self):
        return 10

class Part(Group):
    size: int = setting(1, "Any.")
    _FLOOR = 13

    @property
    def twice(self):
        return self.size * 7

    def run(self, x):
        from helper_of_mine import late  # A comment.

        log.info("%s", (NAMES, CHOICES, PATTERN, self._FLOOR))
        return [helper_of_mine.far(v) for v in TABLE], cached(x), jitted(x), made(x), late(x), Net
"""


@pytest.fixture
def digest_of(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def edited(old="", new=""):
        assert old in HELPER + MODULE
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        folder.mkdir()
        (folder / "helper_of_mine.py").write_text(HELPER.replace(old, new))
        (folder / "mine.py").write_text(MODULE.replace(old, new))
        load_modules(["mine.py"], folder)
        part = sys.modules["mine"].Part
        found = digest(part)
        part().run(1)
        assert digest(part) == found
        sys.path.remove(str(folder))
        del sys.modules["helper_of_mine"], sys.modules["mine"]
        return found

    return edited


@pytest.mark.parametrize(
    "edit",
    [
        ("SCALE = 2", "SCALE = 3"),
        ("x - 1", "x + 1"),
        ("[1, 2]", "[1, 3]"),
        ("power=3", "power=2"),
        ("x + 4", "x + 5"),
        ("maker(6)", "maker(7)"),
        ("size * 7", "size * 8"),
        ("x * 8", "x * 9"),
        ("return 10", "return 11"),
        ('"c"', '"d"'),
        ("depth=12", "depth=2"),
        ("ab+", "ab*"),
        ("_FLOOR = 13", "_FLOOR = 3"),
    ],
)
def test_a_change_in_anything_that_the_part_uses_shows(digest_of, edit):
    assert digest_of(*edit) != digest_of()


@pytest.mark.parametrize("edit", [("A comment", "Another"), ("return 5", "\n\n    return 6")])
def test_comments_and_unrelated_code_do_not(digest_of, edit):
    assert digest_of(*edit) == digest_of()


@pytest.mark.parametrize("name", ["nowhere.py", "no_such.module", "folder/name"])
def test_a_missing_module_is_named(tmp_path, name):
    with pytest.raises(InputError, match=name):
        load_modules([name], tmp_path)


def test_a_file_named_like_a_library_does_not_hide_it(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "json.py").write_text("mine = True")
    load_modules(["json.py"], tmp_path)
    assert sys.modules["fedids_module_json"].mine
    assert not hasattr(sys.modules["json"], "mine")
