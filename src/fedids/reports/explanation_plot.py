"""An explanation as a picture."""

from io import BytesIO
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from fedids.detection.reasons import usual_words, words
from fedids.errors import InputError
from fedids.files import write_atomically
from fedids.reports.labels import labels

_PLOTTED = 12


def plot(explanation: dict[str, Any], path: Path) -> None:
    """One bar chart for each model, in the format that the file's ending names."""
    kind = path.suffix[1:].lower()
    if kind not in ("png", "svg", "pdf"):
        raise InputError(f"{path}: the name of a plot must end in .png, .svg or .pdf.")
    models = explanation["models"]
    figure = Figure((9, 4.4 * len(models)), layout="constrained")
    panels = figure.subplots(len(models), sharex=True, squeeze=False)[:, 0]
    for axes, (name, model) in zip(panels, models.items(), strict=True):
        fields = model["fields"][:_PLOTTED][::-1]
        weights = [item["weight"] for item in fields]
        names = ["\n".join(label.lines) for label in labels(map(_label, fields), most_lines=2)]
        axes.barh(range(len(fields)), weights, color=["#c0392b" if weight > 0 else "#2874a6" for weight in weights])
        axes.set_yticks(range(len(fields)), names, parse_math=False)
        axes.set_title(f"Row {explanation['row']}, {name} model: score {model['score']:.3f}")
        axes.axvline(0, color="black", linewidth=0.8)
    panels[-1].set_xlabel(f"Log-odds of attack, by {explanation['method']}")
    image = BytesIO()
    figure.savefig(image, format=kind)
    write_atomically(path, image.getvalue())


def _label(item: dict[str, Any]) -> str:
    return f"{item['field']} = {words(item['value'], item['unit'])} (usual: {usual_words(item['usual'], item['unit'])})"
