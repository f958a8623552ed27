"""The marks that charts are made of, as SVG text. Lengths are in pixels, from the top left corner."""

from collections.abc import Iterable, Sequence
from html import escape

from fedids.reports.labels import LINE_HEIGHT, Label, plain

# Okabe and Ito's colours, which colour-blind readers can tell apart, and four more.
COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#332288", "#882255", "#999933", "#555"
GRID = "#e3e6ea"
INK = "#1c2430"
WHITE = "#fff"

_DASHES = "none", "7 3", "2 2.5", "8 2.5 2 2.5", "13 4"
# A disc, a square, two triangles and a diamond, around the origin.
_SHAPES = (
    "M-3.2 0a3.2 3.2 0 1 0 6.4 0a3.2 3.2 0 1 0-6.4 0",
    "M-3-3h6v6h-6z",
    "M0-4l3.8 6.6h-7.6z",
    "M0 4l3.8-6.6h-7.6z",
    "M0-4l4 4-4 4-4-4z",
)

Point = tuple[float, float]


def text(x: float, y: float, label: Label | str, anchor: str = "middle", turn: int = 0, colour: str = INK) -> str:
    """`y` is the height of its middle. Pointing at a shortened label shows the whole name."""
    if isinstance(label, str):
        label = plain(label)
    if not label.name:
        return ""
    first = 4 - (label.height - LINE_HEIGHT) / 2
    content = "".join(
        f'<tspan x="0" y="{first + LINE_HEIGHT * number:g}">{escape(line)}</tspan>'
        for number, line in enumerate(label.lines)
    )
    if len(label.lines) > 1 or label.lines[0] != label.name:
        content += f"<title>{escape(label.name)}</title>"
    where = f'transform="translate({x:.1f} {y:.1f}) rotate({turn})" text-anchor="{anchor}"'
    return f'<text {where} fill="{colour}">{content}</text>'


def rule(start: Point, end: Point) -> str:
    """A line of the grid."""
    return f'<polyline points="{_through([start, end])}" stroke="{GRID}"/>'


def line(points: Iterable[Point], style: int = 0) -> str:
    stroke = f'stroke="{COLOURS[style]}" stroke-width="1.8" stroke-dasharray="{_DASHES[style % len(_DASHES)]}"'
    return f'<polyline points="{_through(points)}" fill="none" {stroke}/>'


def marker(x: float, y: float, style: int = 0) -> str:
    """Each style has a shape of its own, filled or hollow, so that lines can be told apart without colour."""
    hollow, shape = divmod(style, len(_SHAPES))
    paint = f'fill="{WHITE if hollow else COLOURS[style]}" stroke="{COLOURS[style]}" stroke-width="1.3"'
    return f'<path transform="translate({x:.1f} {y:.1f})" d="{_SHAPES[shape]}" {paint}/>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    size = f'width="{width:.1f}" height="{height:.1f}"'
    return f'<rect x="{x:.1f}" y="{y:.1f}" {size} fill="{colour}" stroke="{WHITE}"/>'


def lowered(marks: Sequence[str], by: float) -> str:
    return f'<g transform="translate(0 {by:.1f})">{"".join(marks)}</g>'


def picture(width: float, height: float, marks: Sequence[str]) -> str:
    size = f'width="{width:.0f}" height="{height:.0f}" viewBox="0 0 {width:.0f} {height:.0f}"'
    # On a narrow page it shrinks only while it can be read, and then scrolls.
    size += f' style="min-width: {0.65 * width:.0f}px"'
    font = 'font-family="Helvetica, Arial, sans-serif" font-size="12"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>{"".join(marks)}</svg>'


def _through(points: Iterable[Point]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
