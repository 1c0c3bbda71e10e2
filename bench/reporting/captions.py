"""The short note under the main table, and the appendix's account of how the metrics were measured."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from bench.analysis.comparison import Comparison, by_protocol
from bench.analysis.corruption import kept_images
from bench.analysis.differences import (
    between_comparisons,
    between_rows,
    run_settings,
    unequal_environments,
    untuned_designs,
)
from bench.analysis.rows import Row, by_design, complete
from bench.analysis.significance import families
from bench.analysis.tuning import evaluations
from bench.common.progress import counted
from bench.common.settings_text import show
from bench.metrics.catalog import METRICS, feature_space, is_standard_dinov2, is_standard_inception
from bench.reporting.tables.published import real_references
from bench.reporting.wording import (
    TEST,
    condition_text,
    health_by_row,
    judge_noun,
    listing,
    metric_title,
    spread_name,
    why_left_out,
)

UNBALANCED = 1.25  # the size of the largest class over that of the smallest
INCEPTION_SCORE_SPLITS = 10
MOST_LAYERS_NAMED = 3
NOTE_LENGTH = 330  # the characters that fit in three lines across a two-column page


def note(comparisons: Sequence[Comparison], seeds: str, most_named: int = 2) -> str:
    """How to read the main table, in three lines of a paper. `seeds` says how many seeds the cells have."""

    def few(names: Sequence[str], noun: str) -> str:
        distinct = list(dict.fromkeys(names))
        return listing(distinct) if len(distinct) <= most_named else counted(len(distinct), noun)

    text = f"Mean ± {spread_name(comparisons[0])} over {seeds}."
    if tested := [each for each in comparisons if not each.is_search and each.primary]:
        partial = any(len(complete(each.rows, each.primary or "")) < len(each.rows) for each in tested)
        baselines = {each.baseline_title for each in tested}
        text += f" Bold: best mean{' with all seeds' * partial}."
        looks = " over all looks" * any(each.looks for each in tested)
        baseline = baselines.pop() if len(baselines) == 1 else "the baseline"
        text += f" †: differs from {baseline} ({TEST}, Holm-corrected, 5%{looks})."
    if any("init" in record.settings for each in comparisons for record in each.records):
        text += " Runs start from trained weights."
    shown = {row.name for each in comparisons for row in each.shown_rows}
    if hidden := len({row.name for each in comparisons for row in each.rows} - shown):
        text += f" {counted(hidden, 'hidden row')} took part in the {'tests' if tested else 'search'}."
    if unhealthy := [row.title for each in comparisons for row in each.shown_rows if row.health]:
        text += f" Runs with health warnings are included ({few(unhealthy, 'row')})."
    if any(each.protocol and not is_standard_inception(each.protocol) for each in comparisons):
        text += " Not comparable with published FID."
    if untuned := [each.names.title(design) for each in comparisons for design in untuned_designs(each)]:
        text += f" Not tuned: {few(untuned, 'design')}."
    keys = [key for each in comparisons for key in between_rows(each.rows)]
    keys += [key for group in by_protocol(comparisons) for key in between_comparisons(group)]
    text += f" The runs differ in {few(keys, 'setting')}." if keys else ""
    return note(comparisons, seeds, 0) if most_named and len(text) > NOTE_LENGTH else text


def provenance_caption(comparisons: Sequence[Comparison]) -> list[str]:
    return [" ".join(_facts(comparison)) for comparison in comparisons]


def scenario_provenance(scenarios: Sequence[Comparison]) -> tuple[str, list[str]]:
    """What holds in every scenario, and what else holds in each."""
    facts = [_facts(replace(comparison, title=comparison.dataset["title"])) for comparison in scenarios]
    evaluated = [own for own, comparison in zip(facts, scenarios, strict=True) if comparison.records]
    common = [sentence for sentence in (evaluated or facts)[0] if all(sentence in own for own in evaluated)]
    overall = [text for text in _environments([row for each in scenarios for row in each.rows]) if text not in common]
    remaining = [" ".join(sentence for sentence in own if sentence not in common) for own in facts]
    return " ".join(common + overall), remaining


def _facts(comparison: Comparison) -> list[str]:
    parts = (_data_and_steps, _origins, _corruption, _tests, _protocol, _sample_sizes, _tuning, _left_out, _health)
    return [sentence for part in parts for sentence in part(comparison)] + list(_environments(comparison.rows))


def _health(comparison: Comparison) -> Iterator[str]:
    if warnings := health_by_row(comparison.rows):
        yield f"Health warnings at the last step: {warnings}."


def _data_and_steps(comparison: Comparison) -> Iterator[str]:
    when = "no run has been evaluated yet"
    if steps := sorted({record.steps for record in comparison.records}):
        length = listing([f"{count:,}" for count in steps], "or")
        when = f"metrics are measured after the last of {length} steps"
        if comparison.step is not None:
            when = f"metrics are measured at step {comparison.step:,} of {length}"
        elif comparison.best_checkpoint and comparison.primary:
            by = metric_title(comparison, comparison.primary)
            when = f"metrics are from each run's BEST checkpoint by {by} in {length} steps, so they are optimistic"
    yield f"{comparison.title} at {comparison.dataset['resolution']} px, {condition_text(comparison)}; {when}."
    if folders := comparison.results.pooled:
        yield f"The seeds are pooled from {listing(folders)}."


def _origins(comparison: Comparison) -> Iterator[str]:
    """Where the runs' weights, results and widths came from, if not from the usual place."""
    records = [(row.title, record) for row in comparison.rows for record in row.records]
    for title, record in {title: record for title, record in records if record.init}.items():
        fresh = (record.init or {}).get("fresh_layers")
        but = (
            f", except for {listing(fresh) if len(fresh) <= MOST_LAYERS_NAMED else counted(len(fresh), 'layer')}"
            if fresh
            else ""
        )
        yield f"{title} starts from the weights of {record.settings['init']}{but}."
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
    asked = [f"{100 * fraction:g}% of each class"] * (fraction < 1)
    asked += [f"a long tail of {imbalance:g} to 1"] * (imbalance > 1)
    if not asked:
        return "all images"
    if not (sizes := comparison.dataset.get("train_class_sizes")):
        return f"a subset (requested: {listing(asked)})"
    kept = kept_images(sizes, fraction, imbalance)
    tail = f" with a class imbalance of {show(round(float(kept.max() / kept.min()), 1))} to 1" * (imbalance > 1)
    return f"{kept.sum():,} images{tail} (requested: {listing(asked)})"


def _tests(comparison: Comparison) -> Iterator[str]:
    if comparison.primary and comparison.is_search:
        by = metric_title(comparison, comparison.primary)
        yield f"These are tuning runs, which do not rank the designs: each row is a design's best trial by {by}."
    elif comparison.primary:
        yield f"The baseline is {comparison.baseline_title}."
    if fixed := comparison.results.manifest.primary_metric:
        yield f"The experiment names {comparison.kinds[fixed].title} as its primary metric."
    if plan := comparison.looks:
        levels = listing(f"{100 * level:.2g}%" for level in plan.levels)
        yield (
            f"The looks are at {listing(map(str, plan.counts))} seeds, at levels of {levels}. Each verdict is that "
            "of the look that settled it, while the means and the estimates of the differences use all seeds."
        )
        for variants in plan.later:
            if titles := [row.title for row in comparison.rows if row.variant in variants]:
                yield f"{listing(titles)} joined after the first look, with a separate Holm's correction."
    if sizes := {len(tests) for tests in families(comparison).values()}:
        size = "up to " * (len(sizes) > 1) + counted(max(sizes), "comparison")
        whom = "between all pairs of rows" if comparison.all_pairs else "with the baseline"
        yield f"Holm's correction covers each metric's {size} {whom}; there is no correction across metrics."
        if sum(row.design == comparison.baseline for row in comparison.rows) > 1:
            yield "† compares a row with the baseline at the same setting, or else at the baseline's best setting."


def _protocol(comparison: Comparison) -> Iterator[str]:
    if (protocol := comparison.protocol) is None:
        return
    noun, judge = judge_noun(comparison), protocol["judge"]
    network = f"the evaluation {noun}'s" if protocol["features"] == "judge" else feature_space(protocol)
    samples = "samples" if comparison.condition else "class-balanced samples"
    yield (
        f"Protocol {protocol['id']}: {protocol['samples']:,} {samples} are compared with "
        f"{protocol['real_samples']:,} {protocol['reference']} images (data {protocol['dataset'][:8]}) in "
        f"{network} features ({protocol['dimensions']:,} dimensions, weights {protocol['weights_sha256'][:8]})"
        + ("." if is_standard_inception(protocol) else ", so the values are not comparable with published FID.")
    )
    if protocol["features"].startswith("dinov2") and not is_standard_dinov2(protocol):
        yield "These distances are not FD-DINOv2, which is dinov2-large at 224 px with dgm-eval's position embeddings."
    if "accuracy" in judge:
        yield f"The evaluation classifier's accuracy on held-out real images is {judge['accuracy']:.1%}."
    if "condition_error" in judge:
        errors = f"{judge['condition_error']:.3g}, and {judge['chance_error']:.3g} against shuffled conditions"
        yield f"The evaluation predictor's condition error on held-out real images is {errors}."
    if "baselines" in comparison.real:
        yield f"The samples and the row {listing(comparison.real['baselines'])} have the same held-out conditions."
    if real := comparison.real:
        text = f"The row for real data evaluates {real['count']:,} {real['split']} images as if they were samples"
        if real["split"] != "test":
            text += f" ({real['held_out']:,} test images for the metrics that use the classifier's predictions)"
        yield text + ("; having fewer images inflates its distances." if real["count"] < protocol["samples"] else ".")
        yield from (f"{each.design}: {each.protocol} ({each.source})." for each in real_references(comparison))


def _sample_sizes(comparison: Comparison) -> Iterator[str]:
    if (protocol := comparison.protocol) is None:
        return
    classes, samples = len(comparison.class_names) or 1, protocol["samples"]
    smallest, largest = protocol["real_per_class"]
    counts = {"fid": min(samples, protocol["real_samples"]), "intra_fid": min(samples // classes, smallest)}
    for name, count in (counts | {"cfid": counts["fid"]}).items():
        if name in comparison.metrics and count < protocol["dimensions"]:
            yield f"{METRICS[name].title} uses fewer samples ({count:,}) than dimensions, so it is biased upward."
    if largest > UNBALANCED * smallest and not comparison.condition:
        yield f"The real classes are unbalanced ({smallest:,} to {largest:,} images)" + (
            ", so the metrics give each class the same weight."
            if protocol.get("reweighted")
            else " while the samples are balanced, which worsens the metrics that pool all classes; set eval.reweight."
        )
    fewest = min(samples, comparison.real.get("count", samples))
    for name in comparison.metrics:
        metric = comparison.kinds[name]
        if fewest < metric.least_images:
            yield f"{metric.title} is unreliable with fewer than {metric.least_images} images, and is then left out."
        elif name == "inception_score" and fewest < INCEPTION_SCORE_SPLITS * classes:
            yield f"IS uses as few as {fewest:,} images for {classes:,} classes, so it is biased downward."
        if metric.better is None:
            yield f"{metric.title} describes a design, and does not rank it."


def _environments(rows: Sequence[Row]) -> Iterator[str]:
    for key, values in unequal_environments(rows).items():
        yield f"The runs differ in {key}: {listing(values)}."


def _tuning(comparison: Comparison) -> Iterator[str]:
    """How many chances each design had: settings in this folder, checkpoints, and any earlier tuning."""
    tried = Counter(row.design_title for row in comparison.all_rows if row.was_tried)
    if len(set(tried.values())) > 1:
        counts = ", ".join(f"{title} {count}" for title, count in tried.items())
        yield f"The designs were tried at unequal numbers of settings, which favours those with more: {counts}."
    if comparison.best_checkpoint and comparison.primary:
        curves = evaluations(comparison.results.runs, comparison.protocol, comparison.primary).values()
        if len(lengths := set(map(len, curves))) > 1:
            yield (
                f"The runs were evaluated {min(lengths)} to {max(lengths)} times. More evaluations would favour a run, "
                f"so each run's best checkpoint is chosen from only {min(lengths)}, at similar points of training."
            )
    earlier = comparison.results.manifest.tuning
    settings, runs = earlier.get("settings", {}), earlier.get("runs", {})
    budgets: dict[str, list[str]] = {}
    untuned = untuned_designs(comparison)
    for design in sorted(
        (name for name in by_design(comparison.rows) if name not in untuned), key=lambda name: -settings.get(name, 0)
    ):
        budget = counted(settings.get(design, 0), "setting")
        budget += f" in {counted(runs[design], 'run')}" if design in runs else ""
        budgets.setdefault(budget, []).append(comparison.names.title(design))
    if settings and len(budgets) == 1 and not untuned:
        yield f"Each design was tuned beforehand, over {next(iter(budgets))}."
    elif settings:
        parts = [f"{budget} for {listing(titles)}" for budget, titles in budgets.items()]
        for design, changed in untuned.items():
            parts.append(f"none for {comparison.names.title(design)}" + ", whose code has changed since" * changed)
        yield f"The designs were tuned unequally: {'; '.join(parts)}."
    steps = {(earlier.get("steps", {}).get(run.label, run.steps), run.steps) for run in comparison.records}
    if shorter := [(tuned, final) for tuned, final in steps if tuned < final]:
        yield "The tuning used runs as short as {:,} steps, against {:,} here.".format(*min(shorter))


def _left_out(comparison: Comparison) -> Iterator[str]:
    reasons = {row.title: [f"{count} {why}" for why, count in why_left_out(row).items()] for row in comparison.rows}
    if text := "; ".join(f"{title}: {', '.join(why)}" for title, why in reasons.items() if why):
        yield f"These seeds are left out of the means: {text}."
