"""Figures as SVG. Every run draws several, so they are written directly, in milliseconds."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from fedids.reports import svg
from fedids.reports.axes import Axis, powers_of_ten, round_ticks
from fedids.reports.document import Number
from fedids.reports.labels import Label, labels, plain, widest
from fedids.reports.svg import COLOURS

Points = tuple[Sequence[float], Sequence[float | None]]

# The frame of a line chart.
_LEFT, _RIGHT, _TOP, _BOTTOM = 62, 400, 12, 220
# A line with more points than this has only a few of them marked.
_MOST_MARKED = 12
_BAR_LENGTH = 420
# A heat map's colours for 0 and for 1, as red, green and blue.
_PALE, _DARK = np.array([243, 247, 251]), np.array([8, 74, 133])


def lines(series: Mapping[str, Points], x_label: str, y_label: str, log_x: bool = False) -> str:
    """Any number of lines. Where styles would repeat, they are dealt to several panels with the same axes.

    Points without a value are passed over. On a logarithmic axis, zero stands at the left edge.
    """
    curves = [np.array(points, float) for points in series.values()]
    curves = [xy[:, np.isfinite(xy[1])] for xy in curves]
    xs, ys = np.concatenate(curves, axis=1)
    x_ticks = powers_of_ten(xs) if log_x else round_ticks(xs, least_step=1 if (xs % 1 == 0).all() else 0)
    across = Axis(x_ticks, (_LEFT, _RIGHT), log_x)
    up = Axis(round_ticks(ys), (_BOTTOM, _TOP))
    names = labels(series)
    width = max(_RIGHT + 20, widest(names) + 70)

    panels = []
    height = 0.0
    for members in np.array_split(range(len(curves)), math.ceil(len(curves) / len(COLOURS))):
        marks = _frame(across, up, x_label, y_label)
        for style, member in enumerate(members):
            marks += _marked_line(across.place(curves[member][0]), up.place(curves[member][1]), style)
        keyed = [names[member] for member in members] if len(curves) > 1 else []
        legend, bottom = _legend(keyed, _line_key, 20, _BOTTOM + 46, width)
        panels.append(svg.lowered([*marks, *legend], height))
        height += bottom
    return svg.picture(width, height, panels)


def heat_map(rows: Sequence[str], columns: Sequence[str], shares: np.ndarray, row_label: str, column_label: str) -> str:
    """`shares` lie from 0 to 1, or are NaN."""
    row_names = labels(rows)
    column_names = labels(columns, most_lines=1)
    wide = 72 if len(columns) < 6 else 44
    # The columns' names slant down to the left, by 40 degrees.
    overhang = max(0.77 * name.width - wide * (place + 0.5) for place, name in enumerate(column_names))
    left = max(34 + widest(row_names), 10 + overhang)
    right = left + wide * len(columns)
    edges = _row_edges(row_names, top=26, least=30)

    marks = [svg.text((left + right) / 2, 12, column_label), svg.text(12, edges.mean(), row_label, turn=-90)]
    for place, name in enumerate(column_names):
        marks.append(svg.text(left + wide * (place + 0.5), edges[-1] + 8, name, "end", -40))
    for name, top, bottom, row in zip(row_names, edges[:-1], edges[1:], shares, strict=True):
        marks.append(svg.text(left - 6, (top + bottom) / 2, name, "end"))
        for place, share in enumerate(row):
            marks += _heat_cell(left + wide * place, top, wide, bottom - top, share)
    return svg.picture(right + 20, edges[-1] + 24 + 0.65 * widest(column_names), marks)


def stacked(rows: Mapping[str, Sequence[float]], parts: Sequence[str]) -> str:
    """One bar a row, cut into the shares of its parts, with its total beside it. Parts are numbered as well."""
    names = labels(rows)
    left = 12 + widest(names)
    edges = _row_edges(names, top=4, least=22)
    marks = []
    for name, sizes, y in zip(names, rows.values(), _middles(edges), strict=True):
        marks.append(svg.text(left - 6, y, name, "end"))
        marks.append(svg.text(left + _BAR_LENGTH + 6, y, f"{sum(sizes):,}", "start"))
        cuts = left + _BAR_LENGTH * np.cumsum([0, *sizes]) / max(sum(sizes), 1)
        for style, length in enumerate(np.diff(cuts)):
            if length:
                marks += _bar(cuts[style], y, style, length)
    keyed = labels(parts)
    width = left + max(_BAR_LENGTH + 100, widest(keyed) + 50)
    legend, height = _legend(keyed, _bar, left, edges[-1] + 6, width)
    return svg.picture(width, height, [*marks, *legend])


def intervals(rows: Mapping[str, Number], label: str) -> str:
    """Each mean as a dot, on the line of its interval. Values are in percent."""
    known = {name: number for name, number in rows.items() if number.value is not None}
    spans = np.array([number.value + np.array([-1, 0, 1]) * (number.margin or 0) for number in known.values()])
    names = labels(known)
    left = 20 + widest(names)
    right = left + 360
    across = Axis(round_ticks(spans.clip(0, 100)), (left, right))
    edges = _row_edges(names, top=4, least=22)

    marks = [svg.text((left + right) / 2, edges[-1] + 32, label)]
    for x, tick in across.marks():
        marks += [svg.rule((x, edges[0]), (x, edges[-1])), svg.text(x, edges[-1] + 12, tick)]
    figures = [plain(str(number)) for number in known.values()]
    for name, figure, span, y in zip(names, figures, spans, _middles(edges), strict=True):
        low, mean, high = across.place(span)
        marks += [svg.text(left - 10, y, name, "end"), svg.text(right + 12, y, figure, "start")]
        marks += [svg.line([(low, y), (high, y)]), svg.marker(mean, y)]
    return svg.picture(right + 20 + widest(figures), edges[-1] + 44, marks)


def _frame(across: Axis, up: Axis, x_label: str, y_label: str) -> list[str]:
    marks = [
        svg.text((_LEFT + _RIGHT) / 2, _BOTTOM + 32, x_label),
        svg.text(10, (_TOP + _BOTTOM) / 2, y_label, turn=-90),
    ]
    for x, tick in across.marks():
        marks += [svg.rule((x, _TOP), (x, _BOTTOM)), svg.text(x, _BOTTOM + 12, tick)]
    for y, tick in up.marks():
        marks += [svg.rule((_LEFT, y), (_RIGHT, y)), svg.text(_LEFT - 6, y, tick, "end")]
    return marks


def _marked_line(xs: np.ndarray, ys: np.ndarray, style: int) -> list[str]:
    line = svg.line(zip(xs, ys, strict=True), style)
    if len(xs) > _MOST_MARKED:
        # Evenly along the line, and shifted for each style, so that lines which overlap hide no marker.
        along = np.cumsum([0, *np.hypot(np.diff(xs), np.diff(ys))])
        stops = along[-1] * (np.arange(4) + (0.15 + 0.37 * style) % 1) / 4
        xs, ys = np.interp(stops, along, xs), np.interp(stops, along, ys)
    return [line, *(svg.marker(x, y, style) for x, y in zip(xs, ys, strict=True))]


def _line_key(x: float, y: float, style: int) -> list[str]:
    return [svg.line([(x, y), (x + 32, y)], style), svg.marker(x + 16, y, style)]


def _bar(x: float, y: float, style: int, length: float = 32) -> list[str]:
    number = str(style + 1) if length > 16 else ""
    return [svg.box(x, y - 9, length, 18, COLOURS[style]), svg.text(x + length / 2, y, number, colour=svg.WHITE)]


def _heat_cell(x: float, y: float, width: float, height: float, share: float) -> list[str]:
    depth = np.nan_to_num(share)
    colour = "#" + (_PALE + depth * (_DARK - _PALE)).round().astype(np.uint8).tobytes().hex()
    ink = svg.WHITE if depth > 0.6 else svg.INK
    return [
        svg.box(x, y, width, height, colour),
        svg.text(x + width / 2, y + height / 2, _heat_text(share), colour=ink),
    ]


def _heat_text(share: float) -> str:
    if np.isnan(share):
        return "-"
    return f"{100 * share:.1f}".removesuffix(".0") if share else ""


def _legend(
    names: Sequence[Label], key: Callable[[float, float, int], list[str]], left: float, top: float, right: float
) -> tuple[list[str], float]:
    """Its marks, and where it ends. Entries run on in rows."""
    marks = []
    x = left
    bottom = top
    for style, name in enumerate(names):
        if x > left and x + 38 + name.width > right:
            x = left
            top = bottom
        y = top + name.height / 2 + 3
        marks += [*key(x, y, style), svg.text(x + 38, y, name, "start")]
        x += 50 + name.width
        bottom = max(bottom, top + name.height + 6)
    return marks, bottom + 4


def _row_edges(names: Sequence[Label], top: float, least: float) -> np.ndarray:
    """Each row is as high as its label needs."""
    return top + np.cumsum([0, *(max(least, name.height + 8) for name in names)])


def _middles(edges: np.ndarray) -> np.ndarray:
    return (edges[:-1] + edges[1:]) / 2
