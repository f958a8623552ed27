import copy
import csv
import re
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest

from fedids import api
from fedids.detection import figures
from fedids.recipes.schema import Recipe
from fedids.reports.document import Document, Section, percent, tabled
from fedids.reports.files import markdown, write_document
from fedids.reports.report import write_report

HOSTILE = "=1+1</svg><script>window.ran=1</script><img src=x> $_{\\%"
SETTINGS = {"rounds": 4}
NETWORK = SETTINGS | {"model": "mlp", "steps": 30, "hidden": [8], "edges": 4, "hybrid_steps": 0}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("report"), np.random.default_rng(0)
    for name in ("north", "south"):
        kinds = rng.integers(3, size=900)
        labels = np.array(["benign", "DDoS", HOSTILE])[kinds]
        flows = pl.DataFrame({"x": rng.normal(20 + 3 * kinds), "y": rng.normal(20, size=900), "label": labels})
        flows.write_csv(folder / f"{name}.csv")
    sites = {"a<b onclick=x>&": folder / "north.csv", "south": folder / "south.csv"}
    metrics = api.train(sites, folder / "run", settings=SETTINGS, baselines=True).metrics
    (folder / "study.toml").write_text(
        f"title = '{HOSTILE}'\nlinks = [10]\ndata = {{ north = '{folder}/north.csv', south = '{folder}/south.csv' }}\n"
        "settings = { sites = 2, classes = 'family' }\n"
        f"variants.'{HOSTILE}'.grid.regime = ['across', 'combined']"
    )
    api.study(folder / "study.toml", folder / "study", settings=SETTINGS)
    return folder, metrics


def read(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def page_of(folder, metrics):
    write_report(folder / "new", metrics, Recipe())
    page = (folder / "new" / "report.html").read_text()
    assert not re.search(r"\b(None|nan|inf)\b", page)
    for figure in folder.glob("new/figures/*.svg"):
        ElementTree.parse(figure)
    return page


def test_tables_hold_the_runs_figures_in_full(made):
    folder, metrics = made
    rows = read(folder / "run" / "tables" / "models.csv")
    assert [row["Model"] for row in rows] == ["global", "hybrid", "local-only", "pooled"]
    assert [float(row["Macro-F1"]) for row in rows] == [100 * model["macro_f1"] for model in metrics["models"].values()]


def test_the_metrics_have_the_keys_that_are_declared(made):
    metrics = made[1]
    site = metrics["sites"]["south"]
    assert metrics.keys() <= figures.RunMetrics.__annotations__.keys()
    assert site.keys() == figures.SiteFigures.__annotations__.keys()
    assert metrics["rounds"][0].keys() == figures.RoundFigures.__annotations__.keys()
    assert metrics["models"]["global"].keys() == figures.ModelFigures.__annotations__.keys()


def test_trees_that_grow_on_a_sample_say_what_share_it_is(made, tmp_path):
    metrics = api.train(made[0] / "north.csv", settings=SETTINGS | {"max_rows": 324}).metrics
    assert metrics["share_of_rows_seen"] == pytest.approx(324 / metrics["sites"]["north"]["rows"]["train"])
    assert "about 50% of the training rows" in page_of(tmp_path, metrics)


def test_the_sites_of_a_network_share_its_weight(made, tmp_path):
    api.train([made[0] / "north.csv", made[0] / "south.csv"], tmp_path, settings=NETWORK)
    assert sum(float(row["Weight"]) for row in read(tmp_path / "tables" / "sites.csv")) == pytest.approx(100)


def test_text_stays_text_in_every_format(tmp_path):
    rows = [{"Name": name, "Gain": percent(-0.5, 1, 0.01)} for name in ("=1+1", " @x", "\t-2", "a_b\\c&|[d](e)\n%")]
    document = Document("t", "v", [], [Section("s", tabled("t", "t", rows))])
    write_document(document, tmp_path)
    saved = read(tmp_path / "tables" / "t.csv")
    assert [row["Name"] for row in saved[:3]] == ["'=1+1", "' @x", "' -2"]
    assert saved[0] == {"Name": "'=1+1", "Gain": "-50.0", "Gain (95% margin)": "1.0"}
    assert r"| a_b\\c&\|\[d\](e) % | -50.0 ± 1.0 |" in markdown(document)


def test_without_test_rows_nothing_is_claimed(made, tmp_path):
    metrics = api.train(made[0] / "north.csv", settings=SETTINGS, test_fraction=0).metrics
    assert "quality is not measured" in page_of(tmp_path, metrics)


def test_a_deployed_run_with_suspects_privacy_and_gaps(made, tmp_path):
    whole = copy.deepcopy(made[1])
    metrics = {key: whole[key] for key in ("seed", "classes", "features", "notes", "rounds")}
    simulated = "without_twins", "on_federation", "site_macro_f1", "unseen_detected"
    model = {key: value for key, value in whole["models"]["global"].items() if key not in simulated}
    model |= {"curve": None, "alerts": {"recall": None, "fpr": 0.0}, "macro_auc": None}
    metrics |= {"models": {"global": model, "hybrid": model}, "suspects": ["east"]}
    metrics["privacy"] = {"epsilon": 2.991, "delta": 1e-5, "unit": "record"}
    metrics["sites"] = {"east": {"rounds_counted": 1, "rounds_screened": 3, "weight": None, "influence": None}}
    for record in metrics["rounds"]:
        record |= {"validation_macro_f1": None, "validation_accuracy": 1.0, "left_out": {"east": "it was screened"}}
    page = page_of(tmp_path, metrics)
    assert "alerts on 0.00% of benign flows" in page and "most rounds: east" in page and "epsilon 2.99" in page


def test_a_thousand_sites_make_a_short_page_and_a_whole_table(made, tmp_path):
    sites = {f"site-{i}": copy.deepcopy(made[1]["sites"]["south"]) for i in range(1000)}
    sites["site-777"]["models"]["hybrid"]["own"]["macro_f1"] = 0.0
    assert len(page_of(tmp_path, made[1] | {"sites": sites})) < 200_000
    rows = read(tmp_path / "new" / "tables" / "sites.csv")
    assert (len(rows), rows[0]["Site"]) == (1000, "site-777")


@pytest.mark.parametrize("width", [360, 1280])
@pytest.mark.parametrize("kind", ["run", "study"])
def test_in_a_browser(made, browser, kind, width):
    path, requests, complaints = made[0] / kind / "report.html", [], []
    with browser.new_context(viewport={"width": width, "height": 700}) as context:
        page = context.new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(path.as_uri())
        verdict = page.locator("h1").bounding_box()
        assert verdict["y"] + verdict["height"] < 700
        page.locator("summary").first.click()
        assert page.locator("details table").first.is_visible()
        page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert HOSTILE in page.inner_text("main") and page.locator("script, img, [onclick]").count() == 0
        assert page.locator("svg").count() == len(list(path.parent.glob("figures/*.svg"))) >= 5
        links = page.eval_on_selector_all(".note a", "links => links.map(link => link.getAttribute('href'))")
    assert (requests, complaints) == ([path.as_uri()], [])
    assert links and all((path.parent / link).is_file() for link in links)
