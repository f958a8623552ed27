import pytest

from fedids.reports.document import Document, Figure, Section, percent, tabled
from fedids.reports.files import write_document
from fedids.reports.latex import latex


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("a_b\\c&|[d](e)\n%", r"a\_b\textbackslash{}c\&\textbar{}{[}d{]}(e) \%"),
        ("Zürich “Łódź”", "Zürich “Łódź”"),
        ("Zu\N{COMBINING DIAERESIS}rich", "Zürich"),
        ("ε ≤ 3", r"$\epsilon$ $\leq$ 3"),
        ("--full", r"-\kern0pt{}-full"),
        ('"x" !`', r"\texttt{\char34}x\texttt{\char34} !\textasciigrave{}"),
        ("网", r"\ifdefined\Umathchar 网\else{[U+7F51]}\fi{}"),
        ("þ", r"\ifdefined\Umathchar þ\else{[U+00FE]}\fi{}"),
    ],
)
def test_a_name_in_latex(name, expected):
    (table,) = tabled("t", "t", [{"Name": name, "Gain": percent(-0.5, 1, 0.01)}])
    assert expected + r" & $-$50.0 $\pm$ 1.0 \\" in latex(table).splitlines()


def test_long_text_is_set_as_a_paragraph():
    (table,) = tabled("t", "t", [{"Column": "id", "Why": "a reason " * 9, "Share": percent(1)}])
    assert latex(table).startswith(r"\begin{tabular}{lp{0.4\linewidth}r}")


def test_a_new_report_takes_the_old_ones_exports_away_and_leaves_the_users(tmp_path):
    def write(*names):
        parts = [part for name in names for part in (*tabled(name, "t", [{"a": "b"}]), Figure(name, "f", "<svg/>"))]
        write_document(Document("t", "v", [], [Section("s", parts)]), tmp_path)

    write("old", "kept")
    (tmp_path / "tables" / "paper.tex").write_text("mine")
    write("kept", "new")
    files = sorted(path.name for path in tmp_path.glob("*/*"))
    assert files == ["kept.csv", "kept.svg", "kept.tex", "new.csv", "new.svg", "new.tex", "paper.tex"]
