"""`detect` without a run."""

import io

import polars as pl
import pytest

from fedids import starter
from fedids.errors import InputError
from fedids.operations.detecting.options import load_options
from tests.operations.driving import append, following
from tests.operations.rotating import rotate
from tests.watching import command, counts, detect, header_and_lines, today


def table(*arguments):
    output = command("detect", *arguments, "--format", "csv")
    return pl.read_csv(io.StringIO(output), schema_overrides={"id": pl.String})


def test_every_name_for_the_starter_is_no_run(tmp_path):
    (config := tmp_path / "detect.toml").write_text('run = "starter"')
    assert load_options(config, [str(today())], {}).run is None
    config.write_text('run = "ours"')
    for name in ("starter", str(starter.RUN)):
        assert load_options(config, [name, str(today())], {}).run is None


def test_the_budget_moves_the_threshold():
    flagged = [table(today(), "--all", "--budget", budget)["alert"].sum() for budget in (0.05, 20)]
    assert flagged[0] < flagged[1]
    with pytest.raises(InputError, match="Use --budget"):
        table(today(), "--max-fpr", 0.01)
    with pytest.raises(InputError, match="Use --max-fpr"):
        detect(today(), "--budget", 1)


def test_home_says_who_is_inside(tmp_path):
    (public := tmp_path / "conn.log").write_text(today().read_text().replace("\t10.1.", "\t100.1."))
    scores = table(today(), "--all")["score"]
    assert table(public, "--all", "--home", "100.1.0.0/16")["score"].equals(scores)
    assert not table(public, "--all")["score"].equals(scores)


def test_a_follower_keeps_its_store_in_the_current_folder_and_its_context_over_restarts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (header, lines), log = header_and_lines(), tmp_path / "conn.log"

    def script(start):
        for middle in range(start + 250, start + 1000, 250):
            append(log, *lines[middle : middle + 250])
            yield

    for number, start in enumerate(range(0, len(lines), 1000)):
        append(log, header, *lines[start : start + 250])
        following(script(start), log)
        rotate(log, "shift", number)
    assert counts(tmp_path) == dict(table(today())["id", "flows"].rows()) != {}
    assert not list(starter.RUN.glob("alerts*"))
