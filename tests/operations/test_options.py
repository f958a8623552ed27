import inspect
import shutil
from pathlib import Path

import pytest

from fedids.cli.detect import detect as command
from fedids.errors import InputError
from fedids.operations.detecting.options import Options, load_options
from tests.watching import clean_counts, counts, small_run, table, today


def test_the_file_and_the_command_line_have_the_same_options():
    assert set(inspect.signature(command).parameters) - {"paths", "config"} == set(Options.model_fields) - {
        "run",
        "data",
    }


def test_paths_count_from_the_files_folder_and_the_command_line_wins(tmp_path):
    shutil.copy(today(), tmp_path / "conn.log")
    (config := tmp_path / "detect.toml").write_bytes(
        b'\xef\xbb\xbfrun = "run"\r\ndata = "conn.log"\r\ntop = 3\r\nmin-severity = "high"\r\nblock_list = "list"\r\n'
        b'webhook = "http://127.0.0.1/"\r\nwebhook_header = ["@headers", "A: b"]\r\n'
    )
    options = load_options(config, [], {"top": 5, "store": Path("here")})
    assert (options.run, options.data) == (tmp_path / "run", (str(tmp_path / "conn.log"),))
    assert (options.top, options.min_severity, options.store) == (5, "high", Path("here"))
    assert (options.block_list, options.webhook_header) == ((tmp_path / "list",), (f"@{tmp_path}/headers", "A: b"))
    assert load_options(config, [str(today())], {}).run == tmp_path / "run"
    assert load_options(config, [str(small_run())], {}).data == options.data


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('webhok = "x"', "no option 'webhok'. Write webhook"),
        ("keep = -1", "detect.toml, keep: .* greater than 0"),
        ("keep = true", "detect.toml, keep"),
        ('format = "json"', "format: .*'eve'"),
        ("keep = ", "not valid TOML"),
        ("keep = 3", "--keep needs --store or --follow"),
        ("metrics_port = 0", "--metrics-port needs --follow"),
        ('tls_ca = "ca.pem"', "--tls-ca needs an https"),
        ('webhook_header = "A: b"', "needs --webhook"),
        ('site = "office"', "--site needs a run"),
        ("budget = 1\nmax_fpr = 0.1", "both set the threshold"),
    ],
)
def test_bad_options_are_refused(tmp_path, text, message):
    (config := tmp_path / "detect.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_options(config, [str(today())], {})


@pytest.mark.parametrize("follow", [{}, {"follow": True}])
def test_no_slip_in_a_runs_name_leads_to_the_starter(tmp_path, follow):
    run = shutil.copytree(small_run(), tmp_path / "runs/ours")
    (damaged := shutil.copytree(run, tmp_path / "damaged")).joinpath("run.json").unlink()
    for path in (run.parent, run / "sites", run / "global.safetensors", damaged):
        assert load_options(None, [str(path), str(today())], follow).run == path
    for paths, message in (
        ([tmp_path / "runs/ourz", today()], "ourz does not exist"),
        ([tmp_path / "runs/ourz", "-"], "ourz does not exist"),
        ([today(), run], "is a run"),
        ([run], "no flows to read"),
    ):
        with pytest.raises(InputError, match=message):
            load_options(None, list(map(str, paths)), follow)
    assert load_options(None, [str(today())], follow).run is None


def test_the_least_severity_holds_for_output_and_delivery_but_not_for_the_store(tmp_path, hook):
    expected = table(today()).filter(severity="high")["id"].to_list()
    alerts = table(today(), "--min-severity", "high", "--webhook", hook.url, "--store", tmp_path)
    assert alerts["id"].to_list() == hook.ids == expected
    assert counts(tmp_path) == clean_counts() and 0 < len(expected) < len(clean_counts())
