"""The report in a real LaTeX and a real browser."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from helpers import command, require
from made_up import INCEPTION, MARKUP, TEN_CLASSES, edit, results

from bench.metrics.catalog import SCALAR_METRICS
from bench.reporting.latex import latex_text

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    scores = {label: [index + 1, index + 2.1, index + 3 - index / 50] for index, label in enumerate(MARKUP)}
    classes = [*MARKUP, *TEN_CLASSES][:10]
    first = results(folder / "a", scores, name="cifar10", classes=classes, protocol=INCEPTION, pictures=True)
    second = results(folder / "b", scores | {"wild": [1, "diverged"]}, title=MARKUP[2])
    assert command("report", first, second) == 0
    return folder / "report"


TWO_COLUMNS = r"\documentclass[twocolumn]{article}\usepackage{booktabs}"


def typeset(preamble, body):
    """The paper's text, once it has compiled with nothing sticking out."""
    require("pdflatex", "pdftotext")
    Path("paper.tex").write_text(rf"{preamble}\begin{{document}}{body}\end{{document}}")
    for _ in range(2):
        done = subprocess.run(
            ["pdflatex", "-halt-on-error", "-no-shell-escape", "paper"], capture_output=True, input=b""
        )
        assert done.returncode == 0, done.stdout[-2000:]
    assert not re.findall(rb"Overfull.*|Float too large.*|multiply.defined|undefined references", done.stdout)
    return subprocess.check_output(["pdftotext", "paper.pdf", "-"], text=True)


def tables(folder):
    return "".join(file.read_text() for file in sorted(Path(folder).glob("*.tex")))


@pytest.mark.parametrize("preamble", [TWO_COLUMNS, r"\documentclass{article}\usepackage{booktabs,graphicx}"])
def test_the_latex_compiles_and_keeps_labels_as_text(report, preamble):
    text = typeset(preamble, r"Table~\ref{tab:a-b-table}." + tables(report))
    for expected in ("<script>x()</script>", r"\input{x}", "5% & #1", "[red]x[/red]", "StudioGAN"):
        assert expected in text


def test_every_character_compiles_and_the_common_ones_are_printed():
    characters = [chr(code) for code in [*range(33, 0x500), *range(0x1E00, 0x2400)] if chr(code).isprintable()]
    assert not any("U+" in latex_text(each) for each in "±↓↑†‡×≤≥²−–°αλωéüñçßøł")
    text = typeset(TWO_COLUMNS, "\n\n".join(map(latex_text, [*characters, "a--b"])))
    assert "[U+0416]" in text and "a--b" in text


def test_seventeen_designs_on_every_metric_fit_a_two_column_paper():
    require("pdffonts")
    scores = {f"Design number {n}": [n + 1, n + 2.1, n + 3 - n / 50] for n in range(17)}
    results("many", scores, pictures=True)
    edit("many", "runs/*/*/scores.jsonl", lambda row: row.update(dict.fromkeys(SCALAR_METRICS, row["fid"] / 30)))
    edit("many", "manifest.json", lambda manifest: manifest.update(metrics=[*SCALAR_METRICS, "confusion"]))
    assert command("report", "many") == 0
    assert command("report", "many", "--all-pairs", "--metrics", "fid", "--no-figures", "--out", "pairs") == 0
    assert typeset(TWO_COLUMNS, tables("pairs")).count("Design number") > 2 * 136
    assert "Memorisation" in typeset(TWO_COLUMNS, tables("many/report"))
    figure = r"\begin{figure}[p]\includegraphics[width=\columnwidth]{%s}\end{figure}\clearpage"
    figures = sorted(Path("many/report/figures").glob("*.pdf"))
    typeset(TWO_COLUMNS + r"\usepackage{graphicx}", "".join(figure % file for file in figures))
    for file in figures:
        fonts = subprocess.check_output(["pdffonts", file], text=True).splitlines()[2:]
        assert fonts and all("TrueType" in font and font.split()[-5] == "yes" for font in fonts)


def test_the_page_renders_on_a_phone_with_no_error_and_no_request(report):
    require("chromium")
    from playwright.sync_api import sync_playwright

    address, events = Path(shutil.copy(report / "index.html", ".")).resolve().as_uri(), []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_viewport_size({"width": 360, "height": 740})
        for kind in ("request", "pageerror", "console"):
            page.on(kind, lambda event: events.append(getattr(event, "url", event)))
        page.goto(address)
        assert events == [address]
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert page.evaluate("document.images.length > 10 && [...document.images].every(i => i.naturalWidth)")
        assert page.locator("tbody").first.locator("td:first-child").all_inner_texts()[: len(MARKUP)] == MARKUP
