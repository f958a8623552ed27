"""A table as LaTeX. It needs the package booktabs and no other, under pdfLaTeX, XeLaTeX or LuaLaTeX."""

import re
import unicodedata

from fedids.reports.document import Cell, Number, Table, one_line

# A column with a longer cell than this is set as paragraphs, so that it stays on the page.
_LONGEST_CELL = 45
_PARAGRAPHS = r"p{0.4\linewidth}"

_GREEK = "alpha beta gamma delta epsilon zeta eta theta kappa mu nu xi pi rho sigma tau phi chi psi omega"
_COMMANDS = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    # At the start of a row, these would be read as an argument of the line break before it.
    **{char: f"{{{char}}}" for char in "[]*"},
    **{unicodedata.lookup(f"greek small letter {name}"): f"$\\{name}$" for name in _GREEK.split()},
    "λ": r"$\lambda$",
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "`": r"\textasciigrave{}",
    # The default font has a straight double quote only in its typewriter face.
    '"': r"\texttt{\char34}",
    "±": r"$\pm$",
    "→": r"$\rightarrow$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
}
# Of the Latin letters and signs, pdfLaTeX's default fonts lack these.
_LACKING = "«»ÐÞðþĄąĐđĘęĦħĮįĸĿŀŉŊŋŦŧŲųſ"
_TYPOGRAPHY = "\u2013\u2014\u2018\u2019“”…€"


def latex(table: Table) -> str:
    header, *rows = (" & ".join(map(_cell, row)) + r" \\" for row in (table.header, *table.rows))
    columns = zip(table.numeric, zip(*table.rows, strict=True), strict=True)
    layout = "".join("r" if numeric else _text_column(cells) for numeric, cells in columns)
    begin = rf"\begin{{tabular}}{{{layout}}}"
    return "\n".join([begin, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""])


def _text_column(cells: tuple[Cell, ...]) -> str:
    return _PARAGRAPHS if any(len(str(cell)) > _LONGEST_CELL for cell in cells) else "l"


def _cell(cell: Cell) -> str:
    text = "".join(map(_letter, unicodedata.normalize("NFC", one_line(str(cell)))))
    if isinstance(cell, Number) and cell.value is not None:
        return re.sub("^-", "$-$", text)
    # Two of these in a row would be joined into a dash or a quotation mark.
    return re.sub(r"([-',])(?=\1)", r"\1\\kern0pt{}", text)


def _letter(letter: str) -> str:
    if letter in _COMMANDS:
        return _COMMANDS[letter]
    if letter in _TYPOGRAPHY or (ord(letter) < 0x180 and letter not in _LACKING):
        return letter
    # pdfLaTeX would stop at it, so there its code stands in. The other engines read Unicode.
    return rf"\ifdefined\Umathchar {letter}\else{{[U+{ord(letter):04X}]}}\fi{{}}"
