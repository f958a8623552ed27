"""Official test files, saved splits, and attacks that are left out."""

import hashlib

import numpy as np
import polars as pl
import pytest

from fedids import api
from fedids.errors import InputError
from fedids.flows.options import Reading
from fedids.research.studies.official import with_test_files
from fedids.research.studies.reporting.report import study_document
from tests.research.studies.small import cell, rows, run, write_flows

NORTH = '[variants.a]\ndata = ["north"]\n'
OFFICIAL = '[data.official]\npath = "north.csv"\ntest = "test.csv"\n[variants.a]\ndata = ["official"]\n'


def only_cell(result):
    (file,) = result["groups"][0]["arms"][0]["cells"]
    return file


def own_split(rows=1000, **columns):
    """Every fourth row is tested, and two sites take turns."""
    row = np.arange(rows)
    table = {"row": row, "site": np.where(row % 3, "east", "west"), "part": np.where(row % 4, "train", "test")}
    return pl.DataFrame(table).with_columns(**columns)


def test_an_official_test_file_is_scored_as_evaluate_scores_it(folder):
    write_flows(folder / "test.csv", (150, 50, 50, 20), 2, shift=1)
    # Its own spelling and order of columns.
    test = pl.read_csv(folder / "test.csv").select(pl.col("label").replace("PortScan", "portscan"), "y", "x")
    test.write_csv(folder / "test.csv")
    file = only_cell(run(folder, OFFICIAL))
    assert sorted(rows(folder, file, "test")) == list(range(1000, 1270))
    assert sorted(rows(folder, file, "train") + rows(folder, file, "validation")) == list(range(1000))

    api.train(folder / "north.csv", folder / "run", settings={"rounds": 4}, sites=2, classes="family", test_fraction=0)
    found, expected = cell(folder, file)["metrics"]["models"]["global"], api.evaluate(folder / "run", test)
    assert found["confusion"] == expected["confusion"] and 0.5 < found["macro_f1"] < 0.9


def test_the_test_files_words_are_not_learnt(folder):
    for name, words in (("north", ["tcp", "udp"]), ("test", ["sctp", "udp"])):
        write_flows(folder / f"{name}.csv", (600, 200, 200, 0), len(name))
        table = pl.read_csv(folder / f"{name}.csv").with_columns(carrier=np.resize(words, 1000))
        table.write_csv(folder / f"{name}.csv")
    joined = with_test_files(api.read_flows(folder / "north.csv"), [str(folder / "test.csv")], Reading())
    (field,) = (field for field in joined.fields if field.name == "carrier")
    assert field.vocabulary == ("tcp", "udp") and joined.matrix([field])[999:1002, 0].tolist() == [1, 2, 1]


@pytest.mark.parametrize("regime", ["in-domain", "combined", "leave-one-out"])
def test_a_saved_split_repeats_its_cell(folder, regime):
    data = ["north"] if regime == "in-domain" else ["north", "south"]
    variant = f'[variants.a]\ndata = {data}\nregime = "{regime}"\n'

    def first_cell(result):
        arm = result["transfers"][0]["sources"]["north"] if result["transfers"] else result["groups"][0]["arms"][0]
        return cell(folder, arm["cells"][0])["metrics"]

    first = first_cell(run(folder, variant + 'split = "dirichlet:0.5"\ntest_fraction = 0.3'))
    again = first_cell(run(folder, variant + f'split_file = "out/{first["split"]}"'))
    assert (again["models"], again["away"], again["split"]) == (first["models"], first["away"], first["split"])


def test_a_researchers_split_is_kept_to(folder):
    split = own_split(part=pl.when(pl.col("row") < 10).then(pl.lit("unused")).otherwise("part"))
    split.write_parquet(folder / "split.parquet")
    result = run(folder, NORTH + 'split_file = "split.parquet"')
    metrics = cell(folder, only_cell(result))["metrics"]
    used = pl.read_parquet(folder / "out" / metrics["split"]).sort("row")
    assert used.with_columns(pl.col("part").replace("validation", "train")).rows() == split[10:].rows()
    assert len(used.filter(part="validation")) == pytest.approx(74, abs=2)
    assert "uses 990 of the 1,000 rows" in (folder / "out" / "report.html").read_text()

    # The same as a spreadsheet or pandas saves it, which is therefore the same cell.
    text = split.to_pandas().astype({"row": float}).rename(columns=str.title).to_csv(lineterminator="\r\n")
    (folder / "split.csv").write_text(text + ",,,\r\n", encoding="utf-8-sig")
    assert only_cell(run(folder, NORTH + 'split_file = "split.csv"')) == only_cell(result)


def test_splits_without_sites_are_dealt_and_each_is_a_fold(folder):
    for fold in range(2):
        part = pl.when(pl.col("row") % 2 == fold).then(pl.lit("test")).otherwise(pl.lit("train"))
        own_split(part=part).drop("site").write_csv(folder / f"{fold}.csv")
    files = run(folder, NORTH + 'split_file = ["0.csv", "1.csv"]')["groups"][0]["arms"][0]["cells"]
    assert [sorted(rows(folder, file, "test")) for file in files] == [list(range(fold, 1000, 2)) for fold in range(2)]
    assert list(cell(folder, files[0])["metrics"]["sites"]) == ["site-1", "site-2"]


@pytest.mark.parametrize(
    ("split", "cause"),
    [
        (own_split(999), "999 of the 1,000 rows"),
        (own_split(row=pl.col("row") + 1), "row 1,000, and the rows count from 0 to 999"),
        (own_split(row=pl.col("row") // 2), "row 0 twice"),
        (own_split(row=pl.col("row") / 2), "'0.5' as a row"),
        (own_split(row=float("nan")), "'NaN' as a row"),
        (own_split(part=pl.lit("dev")), "'dev' as a part"),
        (own_split(part=pl.lit("train")), "no test rows"),
        (own_split(site=pl.col("row") % 3), "3 sites, and a has sites = 2"),
        (own_split(site=pl.lit("../x")), "cannot name a site"),
        (own_split(site=None), "without a site"),
        (own_split().drop("part"), "has the columns row, site"),
    ],
)
def test_a_split_that_does_not_fit_is_refused(folder, split, cause):
    split.write_parquet(folder / "split.parquet")
    with pytest.raises(InputError, match=rf"split\.parquet.*{cause}"):
        run(folder, NORTH + 'split_file = "split.parquet"')
    assert not (folder / "out").exists()


def test_a_studys_split_knows_its_data(folder):
    saved = folder / "out" / cell(folder, only_cell(run(folder, NORTH + "train_share = 0.5")))["metrics"]["split"]
    variant = NORTH + f'split_file = "{saved}"'
    run(folder, variant + '\nclasses = "binary"')
    with pytest.raises(InputError, match="made for 1,000 rows, and there are 1,050"):
        run(folder, variant.replace("north", "south", 1))

    # Earlier versions wrote no stamp, and left out unused rows too.
    pl.read_parquet(saved).write_parquet(folder / "old")
    old = (folder / "old").rename(folder / f"{hashlib.sha256((folder / 'old').read_bytes()).hexdigest()[:16]}.parquet")
    assert only_cell(run(folder, NORTH + f'split_file = "{old}"')) == only_cell(run(folder, variant))

    pl.read_csv(folder / "north.csv").reverse().write_csv(folder / "north.csv")
    with pytest.raises(InputError, match="in another order"):
        run(folder, variant)


@pytest.mark.parametrize(
    ("variants", "cause"),
    [
        (OFFICIAL + "folds = 3", "official test file, which cannot give 3 folds"),
        (OFFICIAL + 'split_file = "split.csv"', "does not keep to the official test file"),
        (OFFICIAL.replace("test.csv", "north.csv"), "both trained and tested on"),
        (OFFICIAL.replace("test.csv", "split.csv"), r"split\.csv"),
        (NORTH + 'split_file = "split.csv"\nfolds = 2', "1 split file, which cannot give 2 folds"),
        (NORTH + 'split_file = "none.csv"', "cannot be read as a split"),
        (NORTH + 'attacks = ["DDoS"]', "attacks does nothing"),
        (NORTH + 'regime = "leave-one-attack-out"\nclasses = "binary"', "leaves out a class"),
        (NORTH + 'regime = "leave-one-attack-out"\nattacks = "worm"', "Choose from DoS/DDoS, reconnaissance"),
    ],
)
def test_what_cannot_go_together_is_refused(folder, variants, cause):
    write_flows(folder / "test.csv", (60, 20, 20, 0), 2)
    own_split(1100).write_csv(folder / "split.csv")
    with pytest.raises(InputError, match=cause):
        run(folder, variants)
    assert not (folder / "out").exists()


def test_an_attack_that_is_left_out_is_tested_and_never_trained_on(folder):
    labels = write_flows(folder / "south.csv", (600, 200, 200, 50), 1)
    variants = 'data = ["south"]\nregime = "leave-one-attack-out"\nclasses = "attack"\n'
    result = run(folder, f'[variants.a]\n{variants}baselines = ["trees"]\n[variants.b]\n{variants}rounds = 1')
    (group,) = result["unseen"]
    attacks = group["arms"][0]["attacks"]
    assert list(attacks) == ["Backdoor", "DDoS", "PortScan"] and not result["groups"]
    for attack, found in attacks.items():
        (file,) = found["cells"]
        assert attack not in labels[rows(folder, file, "train") + rows(folder, file, "validation")]
        assert attack not in cell(folder, file)["metrics"]["classes"]
        tested = labels[rows(folder, file, "test")]
        assert set(tested) == {"benign", attack} and found["rows"]["mean"] == (tested == attack).sum()

    # A backdoor looks like both of the other attacks at once, so it is caught.
    assert attacks["Backdoor"]["models"]["global"]["binary_recall"]["mean"] > 0.9
    aucs = [found["models"]["global"]["binary_auc"]["mean"] for found in attacks.values()]
    assert group["arms"][0]["mean"]["global"]["binary_auc"]["mean"] == pytest.approx(np.mean(aucs))
    assert [test["kind"] for test in group["rankings"][0]["tests"]] == ["hybrid", "trees", "global"]
    verdict = study_document(result).verdict
    assert verdict.startswith("On attacks that it never trained on") and "binary AUC" in verdict


def test_an_attack_too_rare_to_test_is_named_and_stops_nothing(folder):
    write_flows(folder / "north.csv", (600, 200, 0, 3), 0)
    result = run(folder, NORTH + 'regime = "leave-one-attack-out"\nclasses = "attack"')
    assert list(result["unseen"][0]["arms"][0]["attacks"]) == ["DDoS"] and not result["failures"]
    assert "left out in turn: Backdoor" in study_document(result).cautions[0]


def test_a_baseline_that_was_scored_on_fewer_rows_is_not_ranked(folder):
    # The site `idle` has test rows and none to train on.
    own_split(site=pl.when(pl.col("row") % 8 == 0).then(pl.lit("idle")).otherwise(pl.lit("busy"))).write_csv(
        folder / "split.csv", separator=";"
    )
    (group,) = run(folder, NORTH + 'split_file = "split.csv"\nbaselines = ["local", "pooled"]')["groups"]
    assert [place["kind"] for place in group["rankings"][0]["baselines"]] == ["pooled"]
    assert "1 run of the baseline local" in group["arms"][0]["first"]["notes"][-1]
