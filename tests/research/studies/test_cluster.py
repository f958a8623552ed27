"""A study's own modules, and its cells on Dask."""

import json
import pickle
import shutil
import socket
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

import equinox as eqx
import jax
import numpy as np
import psutil
import pytest
from distributed import LocalCluster

import fedids
from fedids.errors import InputError
from fedids.models.layers import Dense, Perceptron
from fedids.recipes.schema import Recipe
from fedids.research.studies.cluster.own_code import packed_parts
from fedids.research.studies.runner import Runner
from tests.registering import parts_restored
from tests.research.studies.small import NETWORK, run, write_flows

EXAMPLES = Path(__file__).parents[3] / "examples"
# It notes each training in the file `diary`, and kills its process once if the file `fatal` exists.
MODULE = """
import os
from pathlib import Path

import numpy as np

import fedids
from fedids.parts import SimpleLearner, setting

HERE = Path(__file__).parent


class Means(SimpleLearner):
    sharpness: float = setting(1, "How fast a score falls with distance.")

    def summarise(self, model, rows):
        member = np.eye(rows.classes)[rows.labels].T
        return {"counts": member.sum(axis=1), "sums": member @ rows.values}

    def update(self, model, sums):
        with (HERE / "diary").open("a") as diary:
            print(self.sharpness, file=diary)
        if self.sharpness == 4 and (HERE / "fatal").exists():
            (HERE / "fatal").unlink()
            os.kill(os.getpid(), 9)
        return {"means": sums["sums"] / sums["counts"][:, None]}

    def logits(self, model, values):
        return -self.sharpness * np.square(values[:, None] - model["means"]).sum(axis=2)


fedids.register_learner("means", Means)
"""
TOP = 'modules = ["mine.py"]'
ONE = '[variants.a]\ndata = ["north"]\nmodel = "means"\nrounds = 1\n'
GRID = ONE + "grid = { sharpness = [1, 2, 3, 4, 5, 6] }\n"


@pytest.fixture(autouse=True)
def own_module(folder, monkeypatch):
    (folder / "mine.py").write_text(MODULE)
    monkeypatch.setattr(sys, "path", [*sys.path])
    with parts_restored():
        yield
    sys.modules.pop("mine", None)


@pytest.fixture
def scheduler():
    """Its one worker has two threads, and lives in this process."""
    settings = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    settings |= {"n_workers": 1, "threads_per_worker": 2, "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(processes=False, **settings) as cluster:
        yield cluster.scheduler_address


def trainings(folder):
    """Since the last call, by sharpness."""
    diary = folder / "diary"
    noted = Counter(map(float, diary.read_text().split())) if diary.exists() else Counter()
    diary.unlink(missing_ok=True)
    return noted


def outcomes(folder):
    """All that the folder's cells and splits hold, but for times."""
    found = {path.name: path.read_bytes() for path in (folder / "out" / "splits").iterdir()}
    for path in (folder / "out" / "cells").iterdir():
        saved = json.loads(path.read_text())
        metrics = saved["metrics"] | {"latency": None, "threads": None}
        metrics["rounds"] = [record | {"seconds": None} for record in metrics["rounds"]]
        found[path.name] = saved["cell"], metrics
    return found


def test_changing_a_modules_code_reruns_its_cells_and_no_others(folder):
    variants = '[variants.a]\ndata = ["north"]\nmodel = "means"\nrounds = 1\nsearch = { sharpness = [1, 2] }\n'
    variants += '[variants.trees]\ndata = ["north"]'

    def cells():
        return [arm["cells"] for arm in run(folder, variants, TOP)["groups"][0]["arms"]]

    first = cells()
    assert trainings(folder).total() == 3
    (folder / "mine.py").write_text(f"# A comment.\n{MODULE}")
    assert cells() == first and not trainings(folder)
    (folder / "mine.py").write_text(MODULE.replace("np.square", "np.abs"))
    own, trees = cells()
    assert own != first[0] and trees == first[1] and trainings(folder).total() == 3


@pytest.mark.parametrize("module", ["mine.py", "mine"])
def test_an_edited_helper_is_read_again_in_the_same_process(folder, module):
    if module == "mine":
        sys.path.append(str(folder))
    (folder / "mine.py").write_text("from my_scale import SCALE\n" + MODULE.replace("-self.sharpness", "-SCALE"))

    def trained(scale):
        (folder / "my_scale.py").write_text(f"SCALE = {scale}")
        run(folder, ONE, f'modules = ["{module}"]')
        return trainings(folder).total()

    assert [trained(1), trained(2), trained(2)] == [1, 1, 0]


def test_each_study_gets_its_own_modules_code_and_helpers(folder):
    for name, scale in ("first", 1), ("second", 2):
        (folder / name).mkdir()
        (folder / name / "mine.py").write_text("import my_scale\n" + MODULE.replace("-self.sharpness", "-my_scale.BY"))
        (folder / name / "my_scale.py").write_text(f"BY = {scale}")
    results = [run(folder, ONE, f'modules = ["{name}/mine.py"]') for name in ("first", "second", "first")]
    first, second, again = (result["groups"][0]["arms"][0]["cells"] for result in results)
    assert first == again != second


def test_state_in_a_global_is_pointed_out(folder, caplog):
    run(folder, ONE, TOP)
    assert "global or class variable" not in caplog.text
    keeping = MODULE.replace('        return {"means"', '        SEEN.append(1)\n        return {"means"')
    (folder / "mine.py").write_text(f"SEEN = []\n{keeping}")
    run(folder, ONE, TOP)
    assert "model=means changed a global or class variable" in caplog.text


def test_a_part_that_is_registered_again_from_python_reruns_its_cells(folder):
    def cells(factory):
        fedids.register_model(factory, "own")
        return run(folder, NETWORK + '[variants.a]\ndata = ["north"]\nmodel = "own"')["groups"][0]["arms"][0]["cells"]

    def linear(inputs, outputs, layers, rng):
        return Dense(inputs, outputs, rng)

    def deeper(inputs, outputs, layers, rng):
        return Perceptron((inputs, 4, outputs), layers, rng)

    assert cells(linear) == cells(linear) != cells(deeper)


def test_a_setting_that_a_study_would_swallow_is_refused(folder):
    (folder / "mine.py").write_text(MODULE.replace("sharpness", "folds"))
    with pytest.raises(InputError, match="setting folds, which a study takes"):
        run(folder, '[variants.a]\nmodel = "means"', TOP)


def test_jobs_survive_a_killed_worker_and_give_what_threads_give(folder, monkeypatch):
    run(folder, GRID, TOP)
    expected = outcomes(folder)
    shutil.rmtree(folder / "out")
    trainings(folder)
    (folder / "fatal").touch()
    addresses, keep = set(), Runner._keep

    def watched(*arguments):
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                addresses.update(end.ip for link in child.net_connections() for end in (link.laddr, link.raddr) if end)
        return keep(*arguments)

    monkeypatch.setattr(Runner, "_keep", watched)
    before = set(psutil.Process().children(recursive=True))
    assert not run(folder, GRID, TOP, jobs=1)["failures"]
    # Only the cell that was cut short began again, though the worker had finished others.
    assert trainings(folder) == {1: 1, 2: 1, 3: 1, 4: 2, 5: 1, 6: 1}
    assert outcomes(folder) == expected and addresses == {"127.0.0.1"}
    assert set(psutil.Process().children(recursive=True)) <= before


def test_a_cluster_gets_a_networks_own_parts_and_runs_only_what_is_due(folder, scheduler):
    top = f"modules = {[str(EXAMPLES / name) for name in ('combiners.py', 'losses.py', 'model.py')]}"
    variant = NETWORK + '[variants.a]\ndata = ["north"]\nalgorithm = "fedavg"\nmodel = "gated"\ngate_width = 4\n'
    variant += 'loss = "calibrated"\ncombiner = "trust"\ngrid = { trust_memory = [0.1, 0.9] }'
    run(folder, variant, top)
    expected = outcomes(folder)
    kept, lost = sorted((folder / "out" / "cells").iterdir())
    lost.unlink()
    written = kept.stat().st_mtime_ns
    run(folder, variant, top, cluster=scheduler)
    assert outcomes(folder) == expected and kept.stat().st_mtime_ns == written


def test_a_worker_with_other_data_trains_nothing(folder, scheduler, monkeypatch):
    start = Runner.run

    def after_an_edit(*arguments):
        write_flows(folder / "north.csv", (600, 200, 200, 0), 9)
        start(*arguments)

    monkeypatch.setattr(Runner, "run", after_an_edit)
    with pytest.raises(InputError, match="other data"):
        run(folder, GRID, TOP, cluster=scheduler)
    assert not trainings(folder)


def test_a_fault_in_a_users_code_comes_back_from_the_cluster(folder, scheduler):
    (folder / "mine.py").write_text(MODULE.replace('sums["counts"][:, None]', "(1 // 0)"))
    with pytest.raises(ZeroDivisionError):
        run(folder, GRID, TOP, cluster=scheduler)


def test_a_scheduler_that_does_not_answer_is_named(folder, monkeypatch):
    monkeypatch.setattr("fedids.research.studies.cluster.client._CONNECTING_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(InputError, match=f"No Dask scheduler answers at {address}"):
            run(folder, GRID, TOP, cluster=address)


@pytest.mark.parametrize(
    ("options", "hidden", "cause"),
    [
        ({"jobs": 0}, "", "from 1 to"),
        ({"jobs": 2, "cluster": ""}, "", "only one of them"),
        ({"jobs": 2}, "distributed", r"fedids\[cluster\]. Install it with: pip install"),
        ({"mlflow": "sqlite://"}, "mlflow", r"fedids\[mlflow\]. Install it with: pip install"),
    ],
)
def test_wrong_options_are_refused_before_anything_is_written(folder, monkeypatch, options, hidden, cause):
    monkeypatch.setitem(sys.modules, hidden, None)
    with pytest.raises(InputError, match=cause):
        run(folder, GRID, TOP, **options)
    assert not (folder / "out").exists()


def test_a_network_that_no_file_defines_can_be_sent():
    class Scaled(eqx.Module):
        factor: float = eqx.field(static=True, default=2.0)

    class Own(Scaled):
        layer: Dense = None

        def __init__(self, inputs, outputs, layers, rng):
            super().__init__()
            self.layer = Dense(inputs, outputs, rng)

        def __call__(self, x, mode):
            return self.factor * self.layer(x, mode)

    fedids.register_model(Own, "own")
    (register,) = pickle.loads(packed_parts([Recipe(model="own")]))
    sent, original = (kind(3, 2, None, np.random.default_rng(0)) for kind in (register.args[0], Own))
    assert type(sent) is not Own and sent.factor == 2
    np.testing.assert_equal(*(list(map(np.asarray, jax.tree.leaves(model))) for model in (sent, original)))
