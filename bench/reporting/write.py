"""Assembles a report from results folders, and writes its files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from bench.analysis.build import Choices, build_comparisons
from bench.analysis.comparison import Comparison, all_metrics
from bench.analysis.pooled_folders import pooled
from bench.common.errors import BadInput
from bench.common.progress import Listener, console, progress_to, report_progress, terminal_progress
from bench.common.table import Table
from bench.common.written_files import edited, replace_written, unrecorded
from bench.reporting.render import latex, markdown, page
from bench.reporting.render.terminal import print_table
from bench.reporting.second_opinion import agreement, space_tables
from bench.reporting.tables.appendix import appendix_tables, scenario_appendix_tables
from bench.reporting.tables.csv_files import difference_csv, main_csv, scenario_csv
from bench.reporting.tables.main import dataset_titles, main_table, scenario_tables
from bench.reporting.tables.published import published_tables
from bench.reporting.tables.tests_and_trials import difference_tables, long_tail_tables, trial_tables
from bench.reporting.verdicts import answer, cautions, on_other_metrics, scenario_verdicts
from bench.reporting.wording import listing
from bench.store.folder import ResultsFolder, set_aside
from bench.store.reading import read_results

if TYPE_CHECKING:
    from bench.reporting.figures.plotting import Picture

MOST_SCENARIOS_DRAWN = 5  # in a larger study, the scenarios' own reports have no figures, which take seconds each


@dataclass(frozen=True)
class Report:
    name: str  # the prefix of its LaTeX labels, so that one paper can include several reports
    title: str
    verdicts: list[str]  # the answer, which follows the main table
    tables: list[Table]  # the main table first
    csv_files: Mapping[str, str]  # the text of each file, by its name
    pictures: Sequence["Picture"]
    provenance: Mapping[str, Mapping[str, str]]  # lists of keys and values, by heading
    cautions: Sequence[str] = ()  # health warnings, and runs that are lost or damaged
    details: Sequence[str] = ()  # further verdicts, which are not printed

    def write(self, out: Path) -> None:
        files: dict[str, str | bytes] = {
            "table.md": markdown.render(self.tables, [*self.verdicts, *self.cautions], self.details)
        }
        files |= {f"{name}.csv": text for name, text in self.csv_files.items() if text}
        files |= {f"{table.name}.tex": latex.render(table, self.name) for table in self.tables}
        for picture in self.pictures:
            files |= {f"figures/{picture.name}.png": picture.png, f"figures/{picture.name}.pdf": picture.pdf}
        files["index.html"] = page.render(self)
        contents = {name: text.encode() if isinstance(text, str) else text for name, text in files.items()}
        _set_aside_unrecorded_report(out, contents)
        replace_written(out, contents, kept=None if self.pictures else "figures/")

    def publish(self, out: Path) -> None:
        """Writes the report, and prints its main table and verdicts."""
        self.write(out)
        print_table(self.tables[0], [*self.verdicts, *self.cautions])
        console.print(f"Report: {out / 'index.html'}")


def _set_aside_unrecorded_report(out: Path, files: Mapping[str, bytes]) -> None:
    """Nothing says whether the files of a report that came from git were edited, so those that change are kept."""
    is_report = out.name == "report" and (out / "table.md").is_file() and (out / "table.csv").is_file()
    if is_report and (names := unrecorded(out, edited(out, files))):
        console.print(f"The earlier report's files are now in {set_aside([out / name for name in names], out)}")


def publish_reports(experiment: ResultsFolder, choices: Choices, out: Path | None = None) -> None:
    """Write the experiment's report and print its summary. Each scenario also gets a report of its own."""
    scenarios = experiment.parts() if experiment.has_scenarios() else []
    many = choices.figures and len(scenarios) > MOST_SCENARIOS_DRAWN
    with terminal_progress() as show:

        def as_part(index: int) -> Listener:
            return lambda what, done, total, _: show(
                "Writing the report", index + done / total, 1 + len(scenarios), what
            )

        with progress_to(as_part(0)):
            report = make_report(experiment.parts(), choices)
        for index, folder in enumerate(scenarios, start=1):
            try:
                with progress_to(as_part(index)):
                    own = make_report([folder], replace(choices, figures=False) if many else choices)
            except BadInput as error:  # the options may name a metric or design that only other scenarios have
                console.print(f"warning: the report of scenario {folder.name} was not updated: {error}")
            else:
                own.write(out / folder.name if out else folder.report_folder)
    report.publish(out or experiment.report_folder)
    if many:
        console.print("For one scenario's own figures, run python -m bench.report on its folder.")


def is_one_experiment(folders: Sequence[ResultsFolder], choices: Choices) -> bool:
    """Whether the folders can be pooled. What stands in the way is printed, or with `--pool` raised."""
    try:
        joined = pooled([read_results(folder, choices.protocol) for folder in folders])
    except BadInput as reason:
        if choices.pool:
            raise
        console.print(f"Each folder gets its own columns, because {reason}")
        return False
    for remedy in dict.fromkeys(results.remedy for results in joined if results.remedy):
        console.print(f"Some metrics cannot be pooled. {remedy}")
    return choices.pool or len(joined) < len(folders)


def make_report(folders: Sequence[ResultsFolder], choices: Choices) -> Report:
    results = []
    for folder in folders:
        report_progress("Reading results", 0, 1)
        results.append(read_results(folder, choices.protocol))
    comparisons = build_comparisons(results, choices)
    of_one_experiment = len({folder.top.path.resolve() for folder in folders}) == 1
    are_scenarios = (
        len({each.scenario for each in comparisons}) > 1
        and (of_one_experiment or choices.pool)
        and all(each.scenario for each in comparisons)
    )
    if are_scenarios and all_metrics(comparisons):
        current = [each for each in comparisons if each.protocol == each.results.protocol]
        return _report_across_scenarios(current, choices.figures)
    return report_on(comparisons, choices.figures)


def report_on(comparisons: Sequence[Comparison], figures: bool) -> Report:
    pictures = []
    if figures:
        from bench.reporting.figures.draw import draw_comparisons

        pictures = draw_comparisons(comparisons)
    details = (space_tables, difference_tables, appendix_tables, trial_tables, long_tail_tables, published_tables)
    several = len(comparisons) > 1
    return Report(
        name="-".join(
            dict.fromkeys(
                name for each in comparisons for name in each.results.pooled or [each.results.folder.full_name]
            )
        ),
        title=f"Conditional GAN discriminators on {listing(each.title for each in comparisons)}",
        verdicts=[
            f"{each.title}: " * several + text
            for each in comparisons
            for text in (answer(each, each.primary), *agreement(each))
        ],
        cautions=cautions(comparisons),
        details=[f"{each.title}: " * several + text for each in comparisons for text in on_other_metrics(each)],
        tables=[main_table(comparisons), *(table for tables in details for table in tables(comparisons))],
        csv_files={"table": main_csv(comparisons), "differences": difference_csv(comparisons)},
        pictures=pictures,
        provenance={each.title: page.provenance(each) for each in comparisons},
    )


def _report_across_scenarios(scenarios: Sequence[Comparison], figures: bool) -> Report:
    pictures = []
    if figures:
        from bench.reporting.figures.scenarios import draw_scenarios

        pictures = draw_scenarios(scenarios)
    answers, details = scenario_verdicts(scenarios)
    return Report(
        name=scenarios[0].results.folder.top.name,
        title=f"Conditional GAN discriminators in {len(scenarios)} scenarios on {dataset_titles(scenarios)}",
        verdicts=answers + [f"{each.scenario}: {text}" for each in scenarios for text in agreement(each)],
        cautions=cautions(scenarios),
        details=details,
        tables=[*scenario_tables(scenarios), *scenario_appendix_tables(scenarios), *long_tail_tables(scenarios)],
        csv_files={"table": scenario_csv(scenarios), "differences": difference_csv(scenarios)},
        pictures=pictures,
        provenance={each.scenario: page.provenance(each) for each in scenarios},
    )
