"""Rows that have been parsed and cleaned, on their way to becoming flows."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from fedids.flows.parsing.extraction import Extraction

# Prefixes for the cells that travel beside the format's own columns as they came: labels, coarsest first; columns
# that the caller asked to keep; and columns unknown to the format, which may be copies of the label.
LABELS, KEPT, UNKNOWN = "=label ", "=kept ", "=unknown "


@dataclass(frozen=True)
class Records:
    file: str
    extraction: Extraction
    # The format's columns under its own names and as their kinds.
    cells: pl.DataFrame
    # False if all are Suricata's alerts, which only give labels to later flows.
    has_flows: bool = True


def joined(parts: Sequence[Records]) -> Records:
    """Records of one format as one batch. A column that some lack is null for those."""
    if len(parts) == 1:
        return parts[0]
    lead = max(parts, key=lambda part: (part.has_flows, len(part.extraction.about)))
    return replace(lead, cells=pl.concat([part.cells for part in parts], how="diagonal_relaxed", rechunk=True))


def under(prefix: str, cells: pl.DataFrame) -> list[pl.Series]:
    """The columns with this prefix, without it."""
    return [cells[name].alias(name.removeprefix(prefix)) for name in cells.columns if name.startswith(prefix)]


def frame_as_text(frame: pl.DataFrame) -> str:
    """For a state that is stored as JSON."""
    if frame.is_empty():
        return ""
    return base64.b64encode(frame.write_ipc_stream(None, compression="zstd").getvalue()).decode()


def frame_from_text(text: str) -> pl.DataFrame:
    return pl.read_ipc_stream(base64.b64decode(text)) if text else pl.DataFrame()
