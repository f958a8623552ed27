from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedids.reports import charts
from fedids.reports.document import percent
from fedids.reports.labels import labels

SVG = "{http://www.w3.org/2000/svg}"
GRID = [f"baseline, {'optimiser=adam, ' * 5}rate={rate}, {'hidden=[128, 64], ' * 5}last" for rate in (0.1, 0.2, 0.3)]
AWKWARD = [*GRID, "W" * 200, "网络入侵检测" * 12, "ЩШЖ" * 20, "<b>&", "short"]
MANY = [f"variant {number}" for number in range(23)]


def every_chart(names):
    rng = np.random.default_rng(0)
    series = {name: (range(30), (place + rng.random(30).cumsum()).tolist()) for place, name in enumerate(names)}
    return {
        "lines": charts.lines(series, "Rounds trained", "Macro-F1 (%)"),
        "heat": charts.heat_map(["a", "b"], names, rng.random((2, len(names))), "True", "Chosen"),
        "square": charts.heat_map(names, names, rng.random((len(names), len(names))), "True", "Chosen"),
        "stacked": charts.stacked({name: rng.integers(10**8, size=8).tolist() for name in names}, names[:8]),
        "intervals": charts.intervals({name: percent(rng.random(), 2, 1.5) for name in names}, "Macro-F1 (%)"),
    }


def shown(chart):
    texts = ElementTree.fromstring(chart).iter(f"{SVG}text")
    return [" ".join(line.text for line in text.iter(f"{SVG}tspan")) for text in texts]


@pytest.mark.parametrize("most_lines", [1, 3])
def test_a_shortened_name_keeps_the_part_that_differs(most_lines):
    read = [" ".join(label.lines) for label in labels(GRID, most_lines)]
    assert all(f"rate={rate}" in text for rate, text in zip((0.1, 0.2, 0.3), read, strict=True))
    assert max(map(len, read)) < len(GRID[0])


@given(st.lists(st.lists(st.sampled_from(["a" * 70, "b", " ", "\n"]), max_size=6).map("".join), unique=True))
def test_different_names_never_read_alike(names):
    assert len({tuple(label.lines) for label in labels(names)}) == len(names)


@pytest.mark.parametrize("kind", ["lines", "intervals"])
def test_no_variant_is_dropped(kind):
    assert set(MANY) <= set(shown(every_chart(MANY)[kind]))


def test_the_lines_of_a_panel_differ_without_colour():
    panels = ElementTree.fromstring(every_chart(MANY[:20])["lines"]).findall(f"{SVG}g")
    assert len(panels) == 2
    for panel in panels:
        assert len({(mark.get("d"), mark.get("fill") == "#fff") for mark in panel.iter(f"{SVG}path")}) == 10
        assert len({line.get("stroke-dasharray") for line in panel.iter(f"{SVG}polyline")} - {None}) == 5


def test_every_label_lies_on_its_chart(browser):
    outside = """charts => charts.flatMap(chart => {
        const frame = chart.getBoundingClientRect();
        return [...chart.querySelectorAll('text')].filter(text => {
            const box = text.getBoundingClientRect();
            return box.left < frame.left || box.right > frame.right || box.top < frame.top || box.bottom > frame.bottom;
        }).map(text => text.textContent);
    })"""
    with browser.new_context() as context:
        page = context.new_page()
        page.set_content("".join(every_chart(AWKWARD).values()))
        assert page.locator("svg").count() == 5
        assert page.eval_on_selector_all("svg", outside) == []
