"""Where the numbers come from: the main table's note, and how the runs were trained, tested and measured."""

from collections import Counter
from collections.abc import Iterator, Sequence

from bench.analysis import differences
from bench.analysis.comparison import Comparison, finished_curves
from bench.analysis.differences import between_rows, between_scenarios, run_settings
from bench.analysis.rows import Row, by_design
from bench.analysis.scenarios import by_protocol
from bench.common.progress import counted
from bench.common.settings_text import flatten, show
from bench.data.splits import kept_images
from bench.metrics.catalog import METRICS, feature_space, is_standard_dinov2, is_standard_inception
from bench.reporting import wording
from bench.reporting.formats import Cell, Table
from bench.reporting.published import published_references
from bench.reporting.wording import dataset_titles, listing

UNBALANCED = 1.25  # the size of the largest class over that of the smallest
INCEPTION_SCORE_SPLITS = 10
MOST_LAYERS_NAMED = 3
MOST_ATTRIBUTES_NAMED = 5


def note(comparisons: Sequence[Comparison]) -> Iterator[str]:
    """What a reader of the main table must know besides its legend. It is short, because it goes into a paper."""
    if any("init" in record.settings for each in comparisons for record in each.records):
        yield "Some runs start from trained weights."
    shown = [row for each in comparisons for row in each.shown_rows]
    if hidden := len({row.name for each in comparisons for row in each.rows} - {row.name for row in shown}):
        yield f"The comparison includes {counted(hidden, 'hidden row')}."
    if unhealthy := [row.title for row in shown if row.health]:
        yield f"The means include runs with health warnings ({_few(unhealthy, 'row')})."
    if any(each.protocol and not is_standard_inception(each.protocol) for each in comparisons):
        yield "The values are not comparable with published FID."
    if untuned := [each.names.title(design) for each in comparisons for design in each.untuned_designs]:
        yield f"The tuning did not cover {_few(untuned, 'design')}."
    keys = [key for each in comparisons for key in between_rows(each.rows)]
    keys += [key for group in by_protocol(comparisons) for key in between_scenarios([each.rows for each in group])]
    if keys:
        yield f"The runs differ in {_few(keys, 'setting')}."


def _few(names: Sequence[str], noun: str, most: int = 2) -> str:
    """The distinct names, or if there are more than `most`, their number."""
    distinct = list(dict.fromkeys(names))
    return listing(distinct) if len(distinct) <= most else counted(len(distinct), noun)


def scenario_provenance(scenarios: Sequence[Comparison]) -> Table:
    """Each scenario's overrides and its own facts. The caption has the facts that hold in all."""
    own_facts = [facts(each) for each in scenarios]
    evaluated = [own for own, each in zip(own_facts, scenarios, strict=True) if each.records]
    common = [fact for fact in (evaluated or own_facts)[0] if all(fact in own for own in evaluated)]
    lines = []
    for each, own in zip(scenarios, own_facts, strict=True):
        overrides = each.manifest.scenario.get("overrides", {})
        keys = ", ".join(f"{key}={show(value)}" for key, value in overrides.items() if not key.startswith("tuning"))
        lines.append([Cell(each.label), Cell(keys or "none"), Cell(" ".join(f for f in own if f not in common))])
    caption = " ".join(dict.fromkeys([*common, *_environments([row for each in scenarios for row in each.rows])]))
    title = f"Provenance of the scenarios on {dataset_titles(scenarios)}"
    return Table("provenance", title, ["Scenario", "Overrides", "Remarks"], lines, [caption], text_columns=(0, 1, 2))


def facts(comparison: Comparison) -> list[str]:
    """How the runs were trained, tested and measured, in sentences."""
    parts = (_data_and_steps, _origins, _corruption, _tests, _protocol, _sample_sizes, _tuning, _left_out)
    return [*(sentence for part in parts for sentence in part(comparison)), *_environments(comparison.rows)]


def _data_and_steps(comparison: Comparison) -> Iterator[str]:
    dataset = comparison.manifest.dataset
    yield f"The dataset is {dataset['title']} at {dataset['resolution']} px, {_condition(comparison)}."
    if not comparison.records:
        yield "No run has been evaluated yet."
    elif comparison.step is not None:
        yield f"The metrics are measured at step {comparison.step:,} of {wording.lengths_text(comparison)}."
    elif comparison.best_checkpoint and comparison.primary:
        best = f"each run's BEST checkpoint by {wording.metric_title(comparison, comparison.primary)}"
        yield f"The metrics are from {best} in {wording.lengths_text(comparison)} steps, so they are optimistic."
    else:
        yield f"The metrics are measured after the last of {wording.lengths_text(comparison)} steps."
    if folders := comparison.results.pooled:
        yield f"The seeds are pooled from {listing(folders)}."


def _condition(comparison: Comparison) -> str:
    if not (condition := comparison.condition):
        return f"with {len(comparison.class_names)} classes"
    if "names" not in condition:
        return f"conditioned on the image at {condition['size']} px"
    text = f"conditioned on {counted(condition['size'], condition['kind'].removesuffix('s'))}"
    if condition["kind"] == "embedding":
        text = f"conditioned on an embedding of {counted(condition['size'], 'dimension')}"
    elif condition["size"] <= MOST_ATTRIBUTES_NAMED:
        text += f" ({listing(condition['names'])})"
    return f"{text}, derived by {condition['derived']}" if "derived" in condition else text


def _origins(comparison: Comparison) -> Iterator[str]:
    """Where the runs' weights, results and widths came from, if not from the usual place."""
    records = [(row.title, record) for row in comparison.rows for record in row.records]
    for title, record in {title: record for title, record in records if record.init}.items():
        text = f"{title} starts from the weights of {record.settings['init']}"
        if fresh := (record.init or {}).get("fresh_layers"):
            text += f", except for {_few(fresh, 'layer', MOST_LAYERS_NAMED)}"
        yield f"{text}."
    for origin, count in Counter(record.reused_from for _, record in records if record.reused_from).items():
        yield f"{counted(count, 'run')} {'was' if count == 1 else 'were'} taken over from {origin}."
    for title, count in Counter(title for title, record in records if record.earlier_code).items():
        yield f"The code of {title} was edited after {count} of its runs, and the user declared the edit harmless."
    sized = {title: record for title, record in records if record.settings["model"].get("discriminator_parameters")}
    if widths := [f"{record.discriminator_width} for {title}" for title, record in sized.items()]:
        yield f"The discriminator widths were chosen by their number of parameters: {listing(widths)}."


def _corruption(comparison: Comparison) -> Iterator[str]:
    runs = [run_settings(record) for record in comparison.records]
    subsets = sorted({(run["train.data_fraction"], run["train.imbalance"]) for run in runs})
    rates = sorted({run["train.label_noise"] for run in runs})
    parts = []
    if any(subset != (1, 1) for subset in subsets):
        parts.append("on " + listing((_subset(comparison, *subset) for subset in subsets), "or"))
    if any(rates):
        parts.append(f"with {listing((f'{100 * rate:g}%' for rate in rates), 'or')} symmetric label noise")
    if parts:
        yield f"The GAN was trained {', '.join(parts)}; the evaluation classifier and the reference images are clean."


def _subset(comparison: Comparison, fraction: float, imbalance: float) -> str:
    """The images that the GAN really got, followed by the settings that asked for them."""
    asked = [f"{100 * fraction:g}% of each class"] if fraction < 1 else []
    if imbalance > 1:
        asked.append(f"a long tail of {imbalance:g} to 1")
    if not asked:
        return "all images"
    got = "a subset"
    if sizes := comparison.manifest.dataset.get("train_class_sizes"):
        kept = kept_images(sizes, fraction, imbalance)
        got = f"{kept.sum():,} images"
        if imbalance > 1:
            got += f" with a class imbalance of {show(round(float(kept.max() / kept.min()), 1))} to 1"
    return f"{got} (requested: {listing(asked)})"


def _tests(comparison: Comparison) -> Iterator[str]:
    if comparison.primary and comparison.is_search:
        by = wording.metric_title(comparison, comparison.primary)
        yield f"These are tuning runs, which do not rank the designs. Each row is a design's best trial by {by}."
    elif comparison.primary:
        yield f"The baseline is {comparison.baseline_title}."
    if fixed := comparison.manifest.primary_metric:
        yield f"The experiment names {comparison.names.metrics[fixed].title} as its primary metric."
    if plan := comparison.manifest.looks:
        if comparison.manifest.adds_seeds:
            levels = listing(f"{100 * level:.2g}%" for level in plan.levels)
            yield f"The tests look at the results after {listing(map(str, plan.counts))} seeds, at levels of {levels}."
            yield "Each verdict is that of the look that settled it, while the means and differences use all seeds."
        for variants in plan.later:
            if titles := [row.title for row in comparison.rows if row.variant in variants]:
                yield f"{listing(titles)} joined after the first look, with a separate Holm's correction."
    if sizes := {len(tests) for tests in comparison.families().values()}:
        size = counted(max(sizes), "comparison") if len(sizes) == 1 else f"up to {max(sizes):,} comparisons"
        whom = "between all pairs of rows" if comparison.choices.all_pairs else "with the baseline"
        yield f"Holm's correction covers each metric's {size} {whom}. There is no correction across metrics."
        if sum(row.design == comparison.baseline for row in comparison.rows) > 1:
            yield "† compares a row with the baseline at the same setting, or else at the baseline's best setting."


def _protocol(comparison: Comparison) -> Iterator[str]:
    if (protocol := comparison.protocol) is None:
        return
    network = feature_space(protocol)
    if protocol["features"] == "judge":
        network = f"the evaluation {wording.judge_noun(comparison)}'s"
    samples = "samples" if comparison.condition else "class-balanced samples"
    yield (
        f"Protocol {protocol['id']} compares {protocol['samples']:,} {samples} with "
        f"{protocol['real_samples']:,} {protocol['reference']} images (data {protocol['dataset'][:8]}) in "
        f"{network} features ({protocol['dimensions']:,} dimensions, weights {protocol['weights_sha256'][:8]})."
    )
    if not is_standard_inception(protocol):
        yield "The values are therefore not comparable with published FID."
    if protocol["features"].startswith("dinov2") and not is_standard_dinov2(protocol):
        yield "These distances are not FD-DINOv2, which is dinov2-large at 224 px with dgm-eval's position embeddings."
    judge = protocol["judge"]
    if "accuracy" in judge:
        yield f"The evaluation classifier's accuracy on held-out real images is {judge['accuracy']:.1%}."
    if "condition_error" in judge:
        errors = f"{judge['condition_error']:.3g}, and {judge['chance_error']:.3g} against shuffled conditions"
        yield f"The evaluation predictor's condition error on held-out real images is {errors}."
    if "baselines" in comparison.real:
        yield f"The samples and the row {listing(comparison.real['baselines'])} have the same held-out conditions."
    if real := comparison.real:
        yield f"The row for real data evaluates {real['count']:,} {real['split']} images as if they were samples."
        if real["count"] < protocol["samples"]:
            yield "Having fewer images inflates its distances."
        if real["split"] != "test":
            yield f"For the metrics that use the classifier's predictions, it has {real['held_out']:,} test images."
        for title, line in published_references(comparison).items():
            yield f"{title}: {line['protocol']} ({line['source']})."


def _sample_sizes(comparison: Comparison) -> Iterator[str]:
    if (protocol := comparison.protocol) is None:
        return
    classes, samples = len(comparison.class_names) or 1, protocol["samples"]
    smallest, largest = protocol["real_per_class"]
    overall = min(samples, protocol["real_samples"])
    for name, count in {"fid": overall, "intra_fid": min(samples // classes, smallest), "cfid": overall}.items():
        if name in comparison.metrics and count < protocol["dimensions"]:
            yield f"{METRICS[name].title} uses fewer samples ({count:,}) than dimensions, so it is biased upward."
    if largest > UNBALANCED * smallest and not comparison.condition:
        yield f"The real classes are unbalanced ({smallest:,} to {largest:,} images)."
        if protocol.get("reweighted"):
            yield "The metrics give each class the same weight."
        else:
            yield "The samples are balanced, which worsens the metrics that pool all classes; set eval.reweight."
    fewest = min(samples, comparison.real["count"]) if comparison.real else samples
    for name in comparison.metrics:
        metric = comparison.names.metrics[name]
        if fewest < metric.least_images:
            yield f"{metric.title} is unreliable with fewer than {metric.least_images} images, and is then left out."
        elif name == "inception_score" and fewest < INCEPTION_SCORE_SPLITS * classes:
            yield f"IS uses as few as {fewest:,} images for {classes:,} classes, so it is biased downward."
        if metric.better is None:
            yield f"{metric.title} describes a design, and does not rank it."


def _tuning(comparison: Comparison) -> Iterator[str]:
    """How many chances each design had: settings in this folder, checkpoints, and any earlier tuning."""
    tried = Counter(row.design_title for row in comparison.all_rows if row.runs_spent)
    if len(set(tried.values())) > 1:
        counts = ", ".join(f"{count} for {title}" for title, count in tried.items())
        yield f"The designs were tried at unequal numbers of settings, which favours those with more: {counts}."
    if comparison.best_checkpoint and comparison.primary:
        curves = finished_curves(comparison.results, comparison.protocol, comparison.primary).values()
        if len(lengths := set(map(len, curves))) > 1:
            yield (
                f"The runs were evaluated {min(lengths)} to {max(lengths)} times. More evaluations would favour a run, "
                f"so each run's best checkpoint is chosen from only {min(lengths)}, at similar points of training."
            )
    earlier, untuned = comparison.manifest.tuning, comparison.untuned_designs
    if settings := earlier.get("settings"):
        budgets: dict[str, list[str]] = {}
        tuned = [design for design in by_design(comparison.rows) if design not in untuned]
        for design in sorted(tuned, key=settings.get, reverse=True):
            budget = counted(settings[design], "setting")
            if design in earlier.get("runs", {}):
                budget += f" in {counted(earlier['runs'][design], 'run')}"
            budgets.setdefault(budget, []).append(comparison.names.title(design))
        parts = [f"{budget} for {listing(titles)}" for budget, titles in budgets.items()]
        for design, changed in untuned.items():
            why = ", whose code has changed since" if changed else ""
            parts.append(f"none for {comparison.names.title(design)}{why}")
        if len(budgets) == 1 and not untuned:
            yield f"Each design was tuned beforehand, over {next(iter(budgets))}."
        else:
            yield f"The designs were tuned unequally: {'; '.join(parts)}."
    steps = {(earlier.get("steps", {}).get(run.label, run.steps), run.steps) for run in comparison.records}
    if shorter := [(short, final) for short, final in steps if short < final]:
        yield "The tuning used runs as short as {:,} steps, against {:,} here.".format(*min(shorter))


def _left_out(comparison: Comparison) -> Iterator[str]:
    for row in comparison.rows:
        if reasons := [f"{count} {why}" for why, count in wording.why_left_out(row).items()]:
            yield f"Some seeds are left out of the means of {row.title}: {', '.join(reasons)}."
    yield from wording.health_sentences(comparison.rows)


def _environments(rows: Sequence[Row]) -> list[str]:
    unequal = differences.unequal_environments(rows)
    return [f"The runs differ in {key}: {listing(values)}." for key, values in unequal.items()]


def all_settings(comparison: Comparison) -> dict[str, str]:
    """The seeds, environments, settings and protocol of the runs. A key lists every value that any run has."""
    found: dict[str, dict[str, None]] = {}
    for record in comparison.records:
        libraries = [each["libraries"] | {"commit": each["code"].get("commit")} for each in record.environments]
        settings = flatten({name: record.settings[name] for name in ("model", "train")})
        sources: list[dict] = [{"seeds": record.seed}, *differences.environments(record), *libraries, settings]
        for source in sources:
            for key, value in source.items():
                if value is not None:
                    found.setdefault(key, {})[show(value)] = None
    times = sorted(time for record in comparison.records for time in (record.started, record.ended) if time)
    texts = {
        "experiment": ", ".join(comparison.results.pooled) or comparison.results.folder.full_name,
        "trained": f"{times[0]} to {times[-1]}" if times else "",
        **{key: ", ".join(values) for key, values in found.items()},
        **{f"protocol.{key}": show(value) for key, value in flatten(comparison.protocol or {}).items()},
        "condition": _condition(comparison) if comparison.condition else "",
        "classes": ", ".join(f"{index}: {name}" for index, name in enumerate(comparison.class_names)),
    }
    return {key: text for key, text in texts.items() if text}
