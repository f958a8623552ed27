"""What the server and `fedids report` answer, without a browser."""

import html
import re
import subprocess

import httpx
import numpy as np
import pytest

from fedids.errors import InputError
from fedids.operations.alerts import verdicts
from fedids.operations.dashboard.pages import PAGE_ALERTS
from fedids.operations.storing.store import read_verdicts
from tests.operations.alerts.making import START, flagged
from tests.operations.dashboard.conftest import TOKEN
from tests.watching import command, running


@pytest.fixture
def client(url):
    with httpx.Client(
        base_url=url, headers={"Authorization": f"Bearer {TOKEN}"}, trust_env=False, timeout=60
    ) as client:
        yield client


def words(markup):
    return " ".join(html.unescape(re.sub(r"<style>.*</style>|<[^>]*>", " ", markup, flags=re.DOTALL)).split())


def shown(response):
    assert response.status_code == 200
    return re.findall(r'data-alert="(\w+)"', response.text)


def test_the_command_prints_a_token_without_which_nothing_is_shown_or_changed(desk):
    (alert,) = desk.raise_alerts(flagged(2))
    with running("dashboard", desk.path, "--port", "0", stderr=subprocess.PIPE, text=True) as child:
        address, base = re.search(r"(http://\S+/)\?token=\w{48}", child.stderr.readline()).group(0, 1)
        with httpx.Client(base_url=base, trust_env=False, timeout=60) as client:
            path, body = f"/alerts/{alert.id}/verdict", {"attack": False}
            for refused in (client.get("/"), client.get("/?token=é"), client.put(path, json=body)):
                assert refused.status_code == 403 and "10.0.0.1" not in refused.text
            assert shown(client.get(address)) == shown(client.get("/")) == [alert.id]
            for headers in ({"Host": "localhost.example"}, {"Origin": "http://example.org"}, {"Origin": "null"}):
                assert client.get(address, headers=headers).status_code == 403
                assert client.put(path, json=body, headers=headers).status_code == 403
            assert not read_verdicts(desk.path)
            assert client.put(path, json=body, headers={"Origin": base.rstrip("/")}).status_code == 204
            assert client.put("/alerts/absent/verdict", json=body).status_code == 404


def test_filters_take_networks_names_and_any_letter_case(desk, client):
    (one,) = desk.raise_alerts(flagged(2, src="10.1.2.3", kind="Öl", name="cdn.example.com"), site="Office")
    (two,) = desk.raise_alerts(flagged(1, src="2001:DB8::1", dst="10.1.2.3"))
    for query in ("src=10.1.0.0/16", "kind=öL", "site=OFFICE", "dst=192.0.2.0/24", "dst=EXAMPLE.com", "dst=192.0.2.9"):
        assert shown(client.get(f"/?{query}")) == [one.id], query
    for query in ("src=2001:db8:0::1", "src=2001:db8::/32", "site=global", "dst=+10.1.2.3+"):
        assert shown(client.get(f"/?{query}")) == [two.id], query
    assert shown(client.get("/hosts/10.1.2.3")) == [one.id, two.id]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("src=10.0.0.300", "10.0.0.300 is neither an address nor a network"),
        ("kind=sacn&src=10.0.0.1", "No alert has the class sacn. Show the 1 alert without that filter."),
        ("kind=flood&src=10.0.0.1", "Of those that pass the other filters, none has the class flood."),
        ("since=2025-02-01&until=2025-01-01", "The period ends before it begins."),
        ("since=1736121600", "`since` is not a time."),
        ("page=2", "past the last of the 2 alerts"),
    ],
)
def test_filters_say_why_they_match_nothing(desk, client, query, expected):
    desk.raise_alerts(flagged(2, src=["10.0.0.1", "10.0.0.2"], kind=["scan", "flood"]))
    assert expected in words(client.get(f"/?{query}").text)


def test_pages_hold_every_alert_once(desk, client):
    alerts = desk.raise_alerts(flagged(PAGE_ALERTS + 7, src=[f"10.0.0.{i}" for i in range(PAGE_ALERTS + 7)]))
    assert shown(client.get("/")) + shown(client.get("/?page=2")) == sorted(alert.id for alert in alerts)


def test_a_flow_dated_next_year_hides_nothing(desk, client):
    starts = START + np.r_[600 * np.arange(9), 365 * 86_400]
    desk.raise_alerts(flagged(10, src=[f"10.0.0.{i}" for i in range(10)], start=starts))
    response = client.get("/")
    assert len(shown(response)) == 10
    assert "Up to 1 new alert in 5 minutes" in words(response.text) and "Not drawn: 1 new alert" in response.text


def test_alerts_that_were_read_long_ago_are_one_link_away(desk, client):
    old, new = desk.raise_alerts(flagged(2, src=["10.0.0.1", "10.0.0.2"]))
    with desk.writing() as db:
        db.execute("UPDATE alerts SET seen = seen - 8 * 86400 WHERE id = ?", [old.id])
    assert shown(client.get("/")) == [new.id] and "Also show 1 older alert" in client.get("/").text
    assert len(shown(client.get("/?read=ever"))) == len(shown(client.get("/?since=2025-01-01"))) == 2


def test_top_lists_show_what_ranks_them_and_leave_out_false_alerts(desk, client):
    *_, wrong = desk.raise_alerts(flagged(3, src=["10.0.0.1", "10.0.0.2", "10.0.0.3"], margin=[1.0, 5.0, 9.0]))
    with desk.writing() as db:
        verdicts.mark(db, wrong.id, False)
    assert "Source Alerts Top priority 10.0.0.2 1 5.0 10.0.0.1 1 1.0 Destination" in words(client.get("/").text)


def test_a_report_counts_each_flow_and_each_new_alert_in_one_day(desk, tmp_path):
    desk.raise_alerts(flagged(30, start=START + 60 * np.arange(-10, 20)), site="office")
    out = tmp_path / "alerts.html"
    command("report", desk.path, "--out", out, "--until", "20250106")
    assert "Alerts 1 High 0 Flows 10 " in words(out.read_text())
    command("report", desk.path, "--out", out, "--since", "2025-01-06T01:00+01:00")
    text = words(out.read_text())
    assert "New alerts 0 Going on from before 1 High 0 Flows 20 " in text and "20 in this period, of 30 flows" in text
    assert re.search(r"Alerts of office From 2025-01-06 00:00 .* Written by fedids on \d{4}-", text)
    command("report", desk.path, "--out", out, "--since", "20250115")
    assert "From 2025-01-15 00:00" in out.read_text() and "No alerts match." in out.read_text()
    for arguments, message in (["--out", desk.path], "not a report"), (["--out", out, "--since", "2025"], "not a time"):
        with pytest.raises(InputError, match=message):
            command("report", desk.path, *arguments)
