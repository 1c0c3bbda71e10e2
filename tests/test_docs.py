"""The manual stays true."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, code_blocks, command, documented_design, require
from made_up import table_in

import bench
import discriminators
from bench.common.settings_text import show
from bench.config.load import load_runs
from bench.config.slurm_settings import SlurmSettings
from bench.config.yaml_files import dump, parse
from bench.metrics.catalog import METRICS

PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]
MANUAL = [page for page in PAGES if page != "docs/architecture.md"]

SMALL = ["dataset.name=digits", "dataset.resolution=8", "model.generator_width=4", "model.discriminator_width=4"]
SMALL += ["train.steps=4", "train.batch_size=4", "train.generator_batch_size=4"]
SMALL += ["eval.samples=200", "eval.features=judge", "eval.judge.width=2", "eval.judge.steps=5"]


def text_of(page):
    return (ROOT / page).read_text()


def test_the_key_reference_is_that_of_the_settings():
    generated = runpy.run_path(str(ROOT / "docs/make_keys.py"))["page"]()
    assert text_of("docs/keys.md") == generated, "run python docs/make_keys.py"


def test_every_design_is_documented_with_its_options():
    for name in discriminators.names():
        row = re.search(rf"^\| `{name}` .*", text_of("docs/designs.md"), re.MULTILINE)[0]
        for option, field in discriminators.options_model(discriminators.design_class(name)).model_fields.items():
            assert f"`{option}`" + ("" if field.default is None else f" {show(field.default)}") in row


def test_every_metric_bundled_experiment_and_public_function_is_documented():
    manual = "".join(map(text_of, MANUAL))
    experiments = [file.stem for file in ROOT.glob("experiments/*.yaml")]
    assert [name for name in [*METRICS, *experiments] if f"`{name}`" not in manual] == []
    functions = [name for name in bench.__all__ if not name.startswith("_")]
    assert [name for name in functions if not re.search(rf"(`|bench\.){name}\b", manual)] == []


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r'(?:\]\(|src=")(?!http)([^)#"]*)#?([^)"]*)', text_of(page)):
        linked = (ROOT / page).parent / target if target else ROOT / page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
    assert page == "README.md" or f"({page})" in text_of("README.md")


@pytest.mark.parametrize("page", MANUAL[1:])
def test_a_page_opens_with_a_command(page):
    assert re.match(r"# .*\n\n```sh\npython -m ", text_of(page))


def test_the_oldest_torch_that_is_tested_is_the_oldest_that_is_allowed():
    oldest = re.search(r"^TORCH = (.*)", text_of("Makefile"), re.MULTILINE)[1]
    assert f'"torch>={oldest}"' in text_of("pyproject.toml")


def test_the_yaml_examples_are_valid():
    for block in code_blocks("docs/experiments.md", "yaml") + code_blocks("docs/studies.md", "yaml"):
        Path("example.yaml").write_text(block)
        assert len(load_runs("example.yaml")) > 1
    assert SlurmSettings(**parse(code_blocks("docs/slurm.md", "yaml")[0], "example")).account


def linked_rows(heading):
    """The name, the results folder and the other cells of each row of the table under this heading of the results."""
    section = text_of("docs/results.md").partition(f"# {heading}\n")[2].partition("\n#")[0]
    rows = re.findall(r"^\| \[(.*?)\]\(\.\./(.*)/report/table.md\) \| (.*) \|$", section, re.MULTILINE)
    assert rows
    return [(name, ROOT / folder, cells.split(" | ")) for name, folder, cells in rows]


def reported(name, folder):
    """A design's cells in the table of robustness: at the last two evaluations, and in the second feature space."""
    cells = table_in((folder / "report/table.md").read_text(), "Robustness")[name.partition(",")[0]]
    return [cell.removesuffix(" (health warning)") for cell in cells.values()]


@pytest.mark.parametrize(
    ("heading", "classes"), [("With 10 classes", 10), ("With 100 classes", 100), ("Five later designs", 10)]
)
def test_the_cifar_tables_are_those_of_their_reports(heading, classes):
    for name, folder, (backbone, *cells) in linked_rows(heading):
        expected = reported(name, folder)
        if classes == 100:  # the plan rules out a claim of equivalence in the second feature space
            expected[-1] = expected[-1].replace("equivalent", "not significant")
        assert cells == expected
        assert f"with {classes} classes" in (folder / "report/table.md").read_text()
        assert f"backbone: {backbone.strip('`')}" in (folder / "experiment.yaml").read_text()


def test_a_ratio_is_bold_where_its_interval_holds_the_published_one():
    for name, folder, (published, _, *cells) in linked_rows("Beside published results"):
        ours = [re.findall(r"\d+\.\d+", cell) for cell in reported(name, folder)[1:]]
        holds = [float(low) <= float(published) <= float(high) for _, low, high in ours]
        assert cells == [f"**{ratio}**" if bold else ratio for (ratio, *_), bold in zip(ours, holds, strict=True)]


def test_every_result_in_the_readme_is_in_a_committed_table():
    answer = text_of("README.md").partition("over-training.png")[2].partition("\n## ")[0]
    tables = text_of("results/classes/report/table.md") + text_of("results/classes_follow_up/report/table.md")
    ratios = re.findall(r"\b\d\.\d\d\b", answer)
    assert ratios and all(f"| {ratio} (" in tables for ratio in ratios)


def typed(line):
    """What a line prints in the shell of someone who has installed the package."""
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "PYTHONPATH": str(ROOT)}
    done = subprocess.run(line, shell=True, env=os.environ | path, capture_output=True, text=True)
    assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
    return done.stdout


def shrunk(name, arguments):
    """A command's arguments at a size that takes seconds. It has one seed, unless the page lists its own."""
    if name == "speed":
        return [*arguments, "--rounds", "1"]
    if name == "report":
        return [*arguments, "--no-figures"]
    if name not in ("run", "check", "score"):
        return arguments

    experiment, *rest = arguments
    arguments = [experiment, "seeds=[0]", *rest, *SMALL]
    if name == "run":
        arguments.append("--no-figures")
        if "--out" not in rest:  # or the overrides above would add a suffix to the folder's name
            suffix = "-changed" if any(word.startswith("train.") for word in rest) else ""
            arguments += ["--out", f"results/{Path(experiment).stem}{suffix}"]
    return arguments


def run_shrunk(line):
    """The benchmark's commands run in this process, which saves importing torch for each."""
    if not line.startswith("python -m bench."):
        typed(line)
        return
    _, _, module, *arguments = shlex.split(line, comments=True)
    name = module.removeprefix("bench.")
    assert command(name, *shrunk(name, arguments)) == 0, line


@pytest.fixture(scope="module")
def quick_start(tmp_path_factory):
    folder = tmp_path_factory.mktemp("quick-start")
    assert command("run", "digits_all", *SMALL, "seeds=[0,1]", "--no-figures", "--out", folder) == 0
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in MANUAL if page != "docs/walkthrough.md"])
def test_a_pages_commands_and_programs_run_after_the_quick_start(page, quick_start):
    shutil.copytree(quick_start, "results/digits_all")
    shutil.copytree(ROOT / "results/classes", "results/classes")
    Path("examples").symlink_to(ROOT / "examples")
    documented_design()
    lines = [line for line in "".join(code_blocks(page, "sh")).splitlines() if not line.startswith("make ")]
    assert lines
    for line in lines:
        run_shrunk(line)
    if programs := "\n".join(code_blocks(page, "python")):
        typed(f"python -c {shlex.quote(programs)}")


@pytest.mark.slow
def test_the_walkthrough_ends_in_a_paper_with_both_tables():
    require("pdflatex", "pdftotext")
    page = "docs/walkthrough.md"
    documented_design()
    search = parse(code_blocks(page, "yaml")[0], "example")
    search["train"]["steps"] = search["eval"]["judge"]["steps"] = 4
    search["eval"]["samples"] = 200
    Path("search.yaml").write_text(dump(search))
    Path("paper.tex").write_text(code_blocks(page, "latex")[0])
    opening, *lines = "".join(code_blocks(page, "sh")).splitlines()
    run_shrunk(opening)
    for line in lines:
        if "bench.run" in line and "adaptive" not in line:  # the paper shows only the final runs' figures
            line += " --no-figures"
        typed(line)
    paper = typed("pdftotext paper.pdf -")
    assert "Table 1 compares the designs, and Table 2" in paper
    assert "Cosine" in paper and "noisy" in paper
