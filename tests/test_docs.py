"""Runs each page's `sh` and `python` blocks in order, on the output of `fedids demo`.

A command that installs, never ends, or needs real data, a peer or root is fenced as `console`, and is not run.
"""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"(?ms)^ *```(sh|python)\n(.*?)^ *```$")
BLOCKS = {
    str(page.relative_to(ROOT)): BLOCK.findall(page.read_text(encoding="utf-8"))
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
# Pages are named here, so that no command runs before someone has seen that it stays on this machine and ends.
_NAMES = (
    "alerts",
    "audit",
    "behaviour",
    "learning",
    "monitoring",
    "operators",
    "parts",
    "researchers",
)
PAGES = ["README.md", *(f"docs/{name}.md" for name in _NAMES)]
# Their commands need other machines, or a sensor's own programs.
NOT_RUN = ["docs/deployment.md", "docs/sensors.md"]
RUNNERS = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}


def run(language, code, folder):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    options = {"cwd": folder, "env": environment, "stdin": subprocess.DEVNULL, "timeout": 900}
    assert subprocess.run([*RUNNERS[language], code], **options).returncode == 0, code


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    run("sh", "fedids demo", folder := tmp_path_factory.mktemp("demo"))
    return folder


def test_no_page_with_commands_is_overlooked():
    assert {page for page, blocks in BLOCKS.items() if blocks} - set(NOT_RUN) == set(PAGES)


@pytest.mark.parametrize("page", PAGES)
def test_the_commands_of_a_page_run_as_written(page, demo, tmp_path):
    # A copy, so that no page leans on what another has written.
    folder = shutil.copytree(demo, tmp_path / "reader")
    for language, code in BLOCKS[page]:
        run(language, re.sub(r"(?m)^fedids demo *(#.*)?$", "", textwrap.dedent(code)), folder)
