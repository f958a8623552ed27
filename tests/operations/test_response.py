import json
import shutil

import polars as pl
import pytest

from fedids.errors import InputError
from fedids.operations.alerts import tables, verdicts
from fedids.operations.alerts.alert import Alert
from fedids.operations.responding.response import load_response
from fedids.operations.storing.store import open_store
from tests.watching import table, today


def test_silence_hides_only_what_it_names(rules):
    alerts = table(today())
    src, kind = alerts["src", "class"].row(0)
    left = table(today(), "--response", rules(f'[[silence]]\nsrc = "{src}/32"\nclass = "{kind.upper()}"'))
    assert left.rows() == alerts.filter((pl.col("src") != src) | (pl.col("class") != kind)).rows()
    expired = rules(f'[[silence]]\nsrc = "{src}"\nuntil = 2020-01-01T00:00:00Z')
    assert table(today(), "--response", expired).rows() == alerts.rows()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[silence]]", "without a condition"),
        ("[[silence]]\nsrc = []", "silence 1 src"),
        ('[[silence]]\nsource = "10.0.0.1"', "no such key"),
        ('allow = ["10.0.0.300"]', "allow 1"),
        ('[[block]]\nclass = "sacn"', "no class 'sacn'. Use scan"),
        ("[[block", "cannot be read"),
    ],
)
def test_bad_rules_are_refused(rules, text, message):
    with pytest.raises(InputError, match=message):
        load_response(rules(text), ("benign", "scan"))


def test_who_is_blocked_and_for_how_long(rules, tmp_path):
    sources = ["192.0.2.1", "2001:db8::1%; flush ruleset", "10.0.0.1", "::ffff:10.0.0.2", "127.0.0.1", "many", None]
    alerts = [Alert(str(src), 0, "scan", src, 10, 10, seen=1000) for src in sources]
    alerts += [Alert("forged", 0, "scan", "192.0.2.2", 99, 1, seen=1000), Alert("few", 0, "scan", "192.0.2.3", 2, 2)]
    alerts += [Alert("false", 0, "scan", "192.0.2.4", 10, 10, seen=1000)]
    text, classes = 'allow = "10.0.0.0/8"\n[[block]]\nminutes = 1\n', ("benign", "scan", "flood")
    with open_store(tmp_path, create=True) as store:
        db = store.db
        tables.save(db, 1, alerts)
        verdicts.mark(db, "false", False)
        assert load_response(rules(text), classes).blocked(db, 1001) == {"192.0.2.1": 1060, "2001:db8::1": 1060}
        assert not load_response(rules(text), classes).blocked(db, 1061)
        assert not load_response(rules(text + 'class = "flood"'), classes).blocked(db, 1001)
        assert "192.0.2.2" in load_response(rules(text + "even_if_forged = true"), classes).blocked(db, 1001)


def test_a_destinations_name_can_be_silenced(rules, tmp_path):
    alert = table(today()).filter(pl.col("destinations").str.count_matches(";") == 0).row(0, named=True)
    log = shutil.copy(today(), tmp_path / "conn.log")
    answer = {"ts": 1_736_150_000, "id.orig_h": alert["src"], "query": "a.Example.com", "answers": [alert["dst"]]}
    (tmp_path / "dns.log").write_text(json.dumps(answer) + "\n")
    assert table(log).filter(id=alert["id"])["dst_name"].item() == "a.example.com"
    assert alert["id"] not in table(log, "--response", rules('[[silence]]\nname = "*.example.com"'))["id"]
