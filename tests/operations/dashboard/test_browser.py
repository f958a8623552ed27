import time

import pytest

from fedids.operations.alerts import silences
from fedids.operations.health import Health
from fedids.operations.storing.store import read_verdicts
from tests.operations.alerts.making import flagged
from tests.watching import command

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=60_000)

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>'
LONG_ADDRESS = "2001:db8:1234:5678:9abc:def0:1234:5678"
# Lists what reaches past the right edge, and each number or IPv4 address that lies on two lines.
MISFITS = r"""() => {
  const found = [], texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) for (const word of texts.currentNode.data.matchAll(/[\da-f]+(\.\d+)*|\w+/g)) {
    const range = new Range();
    range.setStart(texts.currentNode, word.index);
    range.setEnd(texts.currentNode, word.index + word[0].length);
    const boxes = [...range.getClientRects()];
    if (boxes.length > 1 || boxes.some((box) => box.right > innerWidth)) found.push(word[0]);
  }
  return document.documentElement.scrollWidth > innerWidth ? ["the page", ...found] : found;
}"""


def several(count, **columns):
    return flagged(count, src=[f"10.0.0.{i}" for i in range(count)], **columns)


def tops(page):
    return page.locator("#alerts tbody tr").evaluate_all("rows => rows.map(row => [row.id, row.offsetTop])")


def test_a_double_click_marks_one_alert_which_stays_with_an_undo(desk, page):
    desk.raise_alerts(several(3, name="a.example"))
    page.goto("/?verdict=unmarked")
    before, row = tops(page), page.locator("#alerts tbody tr").first
    row.get_by_role("button", name="False").dblclick(delay=100)
    expect(row).to_contain_text("Marked false.")
    assert tops(page) == before
    page.mouse.move(0, 0)
    expect(page.locator("#totals")).to_contain_text("Unmarked2")
    assert tops(page) == before and len(read_verdicts(desk.path)) == 1
    row.get_by_role("button", name="Undo").click()
    expect(row).not_to_contain_text("Marked")
    assert not read_verdicts(desk.path)


def test_new_alerts_wait_for_the_pointer_and_keep_scroll_and_focus(desk, page):
    desk.raise_alerts(several(20))
    page.goto("/")
    button = page.get_by_role("button", name="True").nth(12)
    button.click()
    expect(button).to_have_attribute("aria-pressed", "true")
    focused, before, box = button.element_handle(), tops(page), button.bounding_box()
    desk.raise_alerts(flagged(1, src="10.9.9.9", margin=50.0))
    expect(page.locator("#news")).to_have_text("Show 1 new alert")
    assert tops(page) == before
    page.mouse.move(0, 0)
    expect(page.locator("#alerts tbody tr").first).to_contain_text("10.9.9.9")
    assert focused.evaluate("button => button === document.activeElement")
    assert focused.bounding_box()["y"] == pytest.approx(box["y"], abs=2)


def test_a_verdict_is_about_the_flows_that_were_shown(desk, page):
    (alert,) = desk.raise_alerts(flagged(2))
    page.goto(f"/alerts/{alert.id}")
    page.get_by_role("button", name="False").hover()
    desk.raise_alerts(flagged(75, 2, margin=2.0))
    page.get_by_role("button", name="False").click()
    expect(page.locator(".verdict")).to_contain_text("Marked false at 2 flows, but it has grown since.")
    page.goto("/?verdict=unmarked&severity=high")
    assert len(tops(page)) == 1 and len(read_verdicts(desk.path)[0].values) == 2


def test_a_false_alert_is_silenced_and_the_list_undoes_it(desk, page):
    flows = flagged(2, name="cdn.example")
    desk.raise_alerts(flows)
    page.goto("/")
    page.get_by_role("button", name="False").click()
    for what in ("conversation", "name"):
        page.get_by_role("button", name=f"Silence this {what}").click()
        expect(page.locator(".verdict")).to_contain_text(f"{what.capitalize()} silenced.")
    page.get_by_role("link", name="Silences").click()
    for subject, left in ("10.0.0.1 to 192.0.2.9 on tcp/443", 0), ("Every flow to cdn.example", 2):
        row = page.get_by_role("row").filter(has_text=subject)
        row.get_by_role("button", name="Undo").click()
        expect(row).to_contain_text("Undone")
        with desk.writing() as db:
            assert len(silences.unsilenced(db, flows)) == left


def test_links_keep_the_filters_and_back_shows_those_that_apply(desk, page):
    desk.raise_alerts(several(3, margin=20.0))
    page.goto("/?severity=medium")
    page.fill("[name=kind]", "SCAN")
    page.get_by_role("button", name="Filter").click()
    page.locator("#top-src").get_by_role("link", name="10.0.0.2").click()
    expect(page.locator("#alerts tbody tr")).to_have_count(1)
    expect(page.locator("[name=kind]")).to_have_value("SCAN")
    page.go_back()
    page.go_back()
    expect(page.locator("[name=kind]")).to_have_value("")
    expect(page.locator("[name=severity]")).to_have_value("medium")


def test_it_says_live_only_while_detect_and_the_server_are(desk, page):
    assert "token" not in page.url
    status = page.locator("#status")
    expect(status).to_have_text("No log is followed")
    with desk.writing() as db:
        Health("/logs/conn.log", "zeek-1").save(db)
    desk.raise_alerts(flagged(1))
    page.reload()
    page.locator("#alerts").hover()
    expect(status).to_have_text("Live")
    with desk.writing() as db:
        db.execute("UPDATE health SET heartbeat = ?", [time.time() - 60])
    expect(status).to_have_text("detect does not answer")
    expect(page.locator("#sensors")).to_contain_text("detect does not answer zeek-1")
    # As a server that hangs: the request is never answered.
    hanging = []
    page.route("**/", lambda route: hanging.append(route))
    expect(status).to_have_text("Not updating: the server does not answer")
    for route in hanging:
        route.abort()


def test_every_page_fits_a_phone_and_the_report_fits_a4(desk, page, tmp_path):
    sources, destinations = ["192.168.100.113", LONG_ADDRESS] * 15, ["203.100.113.254", LONG_ADDRESS] * 15
    alerts = desk.raise_alerts(flagged(30, src=sources, dst=destinations, key="CHhAvVGS1DHFjwGM9"))
    with desk.writing() as db:
        db.execute("UPDATE details SET reasons = 'a reason'")
    page.set_viewport_size({"width": 390, "height": 800})
    for path in ("/", f"/hosts/{LONG_ADDRESS}", *(f"/alerts/{alert.id}" for alert in alerts)):
        page.goto(path)
        assert page.evaluate(MISFITS) == [], path
    page.get_by_role("button", name="True").click()
    expect(page.locator(".verdict")).to_contain_text("Marked true")
    command("report", desk.path, "--out", tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    page.emulate_media(media="print")
    # The 182 mm between A4's margins.
    page.set_viewport_size({"width": 688, "height": 1000})
    assert page.evaluate(MISFITS) == []
    assert all(text in page.inner_text("#alerts") for text in ("203.100.113.254:443", "a reason", "Marked true"))


def test_markup_from_a_log_stays_text(desk, page, tmp_path):
    desk.raise_alerts(flagged(2, **dict.fromkeys(("src", "dst", "kind", "name", "key", "proto"), MARKUP)), site=MARKUP)
    command("report", desk.path, "--out", tmp_path / "report.html")
    assert "<script" not in (tmp_path / "report.html").read_text()
    page.goto("/")
    for link in ("#top-src a", ".sentence a", ".lead a"):
        with page.expect_navigation():
            page.locator(link).click()
        assert page.locator("[data-alert]").count() == 1 and MARKUP in page.inner_text("main")
        assert page.title() != "1" and not page.locator("img, main script").count()
