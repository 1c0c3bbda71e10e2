"""The one path from results folders to a report: read them, compare their rows, and write the files."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import jinja2

from bench.analysis.comparison import Choices, Comparison, all_metrics, comparisons_of
from bench.analysis.pooling import pooled
from bench.analysis.scenarios import by_protocol
from bench.common.errors import BadInput
from bench.common.progress import console, terminal_progress
from bench.common.written_files import edited, replace_written, unrecorded
from bench.reporting import csv_files, provenance, settings_tables, significance_tables, tables, verdicts
from bench.reporting.formats import Picture, Table, markdown_table, markdown_text, print_table
from bench.reporting.latex import latex_table
from bench.reporting.published import published_tables
from bench.reporting.wording import dataset_titles, labelled, listing
from bench.store.folder import ResultsFolder, set_aside
from bench.store.reading import Results, read_results

MOST_SCENARIOS_DRAWN = 5  # in a larger study, the scenarios' own reports have no figures, which take seconds each


@dataclass(frozen=True)
class Report:
    name: str  # the prefix of its LaTeX labels, so that one paper can include several reports
    title: str
    verdicts: list[str]  # the answer, which follows the main table
    tables: list[Table]  # the main table first
    csv_files: Mapping[str, str]  # the text of each file, by its name
    pictures: Sequence[Picture]
    provenance: Mapping[str, Mapping[str, str]]  # lists of keys and values, by heading
    cautions: Sequence[str] = ()  # health warnings, and runs that are lost or damaged
    details: Sequence[str] = ()  # further verdicts, which are not printed

    def write(self, out: Path) -> None:
        texts = {"table.md": self._markdown()}
        texts |= {f"{name}.csv": text for name, text in self.csv_files.items() if text}
        texts |= {f"{table.name}.tex": latex_table(table, self.name) for table in self.tables}
        texts["index.html"] = self._page()
        files = {name: text.encode() for name, text in texts.items()}
        for picture in self.pictures:
            files |= {f"figures/{picture.name}.png": picture.png, f"figures/{picture.name}.pdf": picture.pdf}
        # Git does not carry the record of what was written. So in a clone, the files that would change are kept.
        is_report = out.name == "report" and (out / "table.md").is_file() and (out / "table.csv").is_file()
        if is_report and (names := unrecorded(out, edited(out, files))):
            console.print(f"The earlier report's files are now in {set_aside([out / name for name in names], out)}")
        replace_written(out, files, kept=None if self.pictures else "figures/")

    def publish(self, out: Path) -> None:
        """Writes the report, and prints its main table and verdicts."""
        self.write(out)
        print_table(self.tables[0], [*self.verdicts, *self.cautions])
        console.print(f"Report: {out / 'index.html'}")

    def _markdown(self) -> str:
        main, *others = self.tables
        parts = [markdown_table(main), *map(markdown_text, [*self.verdicts, *self.cautions])]
        if self.details:
            parts += ["### Further verdicts", *map(markdown_text, self.details)]
        parts += [f"### {markdown_text(table.title)}\n\n{markdown_table(table)}" for table in others]
        return "\n\n".join(parts) + "\n"

    def _page(self) -> str:
        """One self-contained HTML file. The figure of the ratios stands beside the answer."""
        source = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
        template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
        images: dict[str, list[tuple[str, str]]] = {"leading_images": [], "images": []}
        for picture in self.pictures:
            place = "leading_images" if picture.name.endswith("ratios") else "images"
            images[place].append((picture.caption, base64.b64encode(picture.png).decode()))
        return template.render(vars(self) | images)


def publish_reports(experiment: ResultsFolder, choices: Choices, out: Path | None = None) -> list[Results]:
    """Write an experiment's report and print its summary. Each scenario also gets a report of its own."""
    folders = [read_results(part, choices.protocol) for part in experiment.parts()]
    comparisons = comparisons_of(folders, choices)
    report_on(comparisons, choices.figures).publish(out or experiment.report_folder)
    many = choices.figures and len(folders) > MOST_SCENARIOS_DRAWN
    for folder in experiment.parts() if experiment.has_scenarios() else []:
        own = [each for each in comparisons if each.results.folder == folder]
        report_on(own, choices.figures and not many).write(out / folder.name if out else folder.report_folder)
    if many:
        console.print("For one scenario's own figures, run python -m bench.report on its folder.")
    return folders


def publish_joint_report(experiments: Sequence[ResultsFolder], choices: Choices, out: Path) -> None:
    """Pool the folders' runs if they are of one experiment, and otherwise give each folder its own columns."""
    folders = [read_results(part, choices.protocol) for experiment in experiments for part in experiment.parts()]
    try:
        folders = pooled(folders)
    except BadInput as reason:
        if choices.pool:
            raise
        console.print(f"Each folder gets its own columns, because {reason}")
    for remedy in dict.fromkeys(results.remedy for results in folders if results.remedy):
        console.print(f"Some metrics cannot be pooled. {remedy}")
    report_on(comparisons_of(folders, choices), choices.figures).publish(out)


def report_on(comparisons: Sequence[Comparison], figures: bool) -> Report:
    """Scenarios of one experiment make a table of designs by scenarios. Other comparisons stand side by side."""
    names = [name for each in comparisons for name in each.results.pooled or [each.results.folder.full_name]]
    across = _are_scenarios(comparisons)
    if across:
        comparisons = [replace(each, label=each.scenario) for each in comparisons if each.has_current_protocol]
        names = [comparisons[0].results.folder.top.name]
        subject = f"in {len(comparisons)} scenarios on {dataset_titles(comparisons)}"
    else:
        if len(comparisons) > 1:
            comparisons = [replace(each, label=each.title, number=n) for n, each in enumerate(comparisons, start=1)]
        subject = f"on {listing(each.title for each in comparisons)}"
    answers = labelled(comparisons, lambda each: [verdicts.answer(each, each.primary)])
    if across and (rankings := verdicts.rankings(comparisons)):
        answers, details = rankings[:1], rankings[1:] + answers
    else:
        details = labelled(comparisons, verdicts.other_answers)
    pictures = []
    if figures:
        from bench.reporting.figures import of_comparisons, of_scenarios  # matplotlib is slow to import
        from bench.reporting.plotting import exported

        with terminal_progress():
            pictures = exported(of_scenarios(comparisons) if across else of_comparisons(comparisons))
    main_csv = csv_files.scenario_csv if across else csv_files.side_by_side_csv
    return Report(
        name="-".join(dict.fromkeys(names)),
        title=f"Conditional GAN discriminators {subject}",
        verdicts=answers + labelled(comparisons, verdicts.agreement),
        cautions=labelled(comparisons, verdicts.cautions),
        details=details,
        tables=list(_tables_across(comparisons) if across else _tables(comparisons)),
        csv_files={"table": main_csv(comparisons), "differences": csv_files.difference_csv(comparisons)},
        pictures=pictures,
        provenance={each.label or each.title: provenance.all_settings(each) for each in comparisons},
    )


def _are_scenarios(comparisons: Sequence[Comparison]) -> bool:
    scenarios = {each.scenario for each in comparisons}
    experiments = {each.results.folder.top.path.resolve() for each in comparisons}
    of_one_experiment = len(experiments) == 1 or any(each.results.pooled or each.choices.pool for each in comparisons)
    return len(scenarios) > 1 and all(scenarios) and of_one_experiment and bool(all_metrics(comparisons))


def _tables(comparisons: Sequence[Comparison]) -> Iterator[Table]:
    yield tables.main_table(comparisons)
    for each in comparisons:
        yield from tables.space_tables(each)
        yield from significance_tables.difference_tables(each)
        yield from significance_tables.robustness_tables([each], each.title)
        yield from settings_tables.row_settings([each], each.title)
    for number, group in enumerate(by_protocol(comparisons), start=1):
        yield from settings_tables.scenario_settings(group, "Results", "results", number)
    yield tables.provenance_table(comparisons)
    for each in comparisons:
        yield from tables.trial_tables(each)
    yield from tables.long_tail_tables(comparisons)
    yield from published_tables(comparisons)


def _tables_across(scenarios: Sequence[Comparison]) -> Iterator[Table]:
    """Each scenario's own report has the tables of its tests and trials."""
    yield from tables.scenario_tables(scenarios)
    yield from significance_tables.robustness_tables(scenarios, dataset_titles(scenarios))
    yield from settings_tables.scenario_settings(scenarios, "Scenario", "scenarios")
    yield from settings_tables.row_settings(scenarios, dataset_titles(scenarios))
    yield provenance.scenario_provenance(scenarios)
    yield from tables.long_tail_tables(scenarios)
