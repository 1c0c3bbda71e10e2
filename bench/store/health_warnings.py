"""Health warnings: signs of failed training in a run's losses and metrics. Each rule holds its own thresholds."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

from bench.store.run_folder import SCORED, JsonObject, RunRecord

# D's lowest adversarial loss with a constant logit, that is, at chance. The Wasserstein loss has no such scale.
CHANCE_LOSS = {"hinge": 2.0, "logistic": 2 * math.log(2), "least_squares": 0.25, "relativistic": math.log(2)}


@dataclass(frozen=True)
class Evidence:
    """A finished or paused run's losses, and its metrics under one protocol. Any diagnostic may be absent."""

    record: RunRecord
    curve: list[JsonObject]
    losses: list[JsonObject]
    real: JsonObject  # the real data's metrics

    @property
    def final(self) -> JsonObject:
        return self.curve[-1]

    @property
    def classifier(self) -> JsonObject:
        """The evaluation classifier's description, with its accuracy or error on held-out images."""
        return self.final["protocol"]["judge"]

    @property
    def classes(self) -> int:
        return len(self.record.dataset["class_names"]) or 1

    @property
    def samples_per_class(self) -> float:
        return self.final["protocol"]["samples"] / self.classes

    @property
    def diagnostics(self) -> JsonObject:
        return self.final.get("diagnostics", {})

    def classes_below(self, diagnostic: str, limit: float) -> list[int]:
        values = self.diagnostics.get(diagnostic, [])
        return [label for label, value in enumerate(values) if value is not None and value < limit]

    def late(self, name: str, share: float) -> list[float]:
        """Return the values of a logged loss or diagnostic in the last `share` (a fraction) of training."""
        rows = (row for row in self.losses if row["step"] > (1 - share) * self.record.step)
        return [row[name] for row in rows if row.get(name) is not None]

    def required_accuracy(self, real_accuracy: float, share: float) -> float:
        """Return the accuracy that is `share` of the way from chance to `real_accuracy`, discounted for label noise."""
        return 1 / self.classes + share * self.clean_labels * (real_accuracy - 1 / self.classes)

    @property
    def clean_labels(self) -> float:
        """The fraction of training labels that label noise does not resample."""
        return 1 - self.record.settings["train"]["label_noise"]

    @property
    def chance_loss(self) -> float | None:
        return CHANCE_LOSS.get(self.record.settings["train"]["loss"])

    @property
    def relative_fid(self) -> float | None:
        """(FID − the real data's FID) / tr Σ_real, but at least `distance`, which is a lower bound on FID / tr Σ."""
        distance = self.diagnostics.get("distance")
        if distance is None or self.final.get("fid") is None or self.real.get("fid") is None:
            return distance
        return max(distance, (self.final["fid"] - self.real["fid"]) / self.diagnostics["spread"])

    @property
    def poor_samples(self) -> bool:
        """Whether FID is over 10 times the real data's and `relative_fid` is over 0.1. An unknown one is skipped."""
        known = [name for name in ("fid", "intra_fid", "cfid") if self.final.get(name) and self.real.get(name)]
        signs = [self.final[name] > 10 * self.real[name] for name in known[:1]]
        if self.relative_fid is not None:
            signs.append(self.relative_fid > 0.1)
        return bool(signs) and all(signs)


def far_from_the_data(run: Evidence) -> bool:
    return (run.relative_fid or 0) > 0.25


def dead_discriminator(run: Evidence) -> bool:
    """Whether D is at chance and the samples are poor. D is also at chance when G has matched the data.

    A working D may be ahead of G by very little, but it is ahead nearly always.
    """
    means = zip(run.late("real_score", 0.5), run.late("fake_score", 0.5), strict=False)
    ahead = [real > fake for real, fake in means]
    if not ahead and (chance := run.chance_loss):  # the total loss tells, unless the design adds terms to it
        losses = run.late("discriminator", 0.5)
        ahead = [loss < chance for loss in losses if median(losses) < 1.01 * chance]
    return sum(ahead) < 0.75 * len(ahead) and run.poor_samples


def overpowering_discriminator(run: Evidence) -> bool:
    both = zip(run.late("real_accuracy", 0.25), run.late("fake_accuracy", 0.25), strict=False)
    if accuracies := [(real + fake) / 2 for real, fake in both]:
        return median(accuracies) > 0.9 and run.poor_samples
    losses = run.late("discriminator", 0.25)
    return bool(losses and run.chance_loss and median(losses) < 0.2 * run.chance_loss) and run.poor_samples


def overfitting_discriminator(run: Evidence) -> bool:
    return any(advantage > 0.8 for advantage in run.late("seen_advantage", 1)[-1:])


def augmentation_saturated(run: Evidence) -> bool:
    return median(run.late("discriminator.ada_probability", 0.25) or [0]) > 0.9


def collapsed_classes(run: Evidence) -> list[int]:
    return run.classes_below("pixel_variety_per_class", 0.25)


def mode_collapse(run: Evidence) -> bool:
    varieties = [run.diagnostics.get(name) for name in ("variety", "pixel_variety")]
    recall = run.final.get("recall")
    low_recall = recall is not None and recall < 0.1 * (run.real.get("recall") or 0)
    return low_recall or any(variety is not None and variety < 0.25 for variety in varieties)


def permuted_classes(run: Evidence) -> list[int]:
    matched = run.diagnostics.get("matched_accuracy_per_class")
    if not (run.record.uses_labels and matched) or label_ignored(run):
        return []
    limit = 0.3 + 2 / math.sqrt(run.samples_per_class)
    accuracies = run.diagnostics["accuracy_per_class"]
    gaining = [label for label, accuracy in enumerate(accuracies) if matched[label] - accuracy > limit]
    return gaining if len(gaining) > 1 else []  # a permutation moves at least two classes


def classes_permuted(run: Evidence) -> bool:
    if not (run.record.uses_labels and (matched := run.diagnostics.get("matched_accuracy"))):
        return False
    gain_by_chance = 1 / math.sqrt(run.samples_per_class)
    return matched - run.diagnostics["accuracy"] > 0.1 + gain_by_chance


def label_ignored(run: Evidence) -> bool:
    if run.record.uses_labels and "condition_error" in run.diagnostics:
        fake, real = (each["chance_error"] - each["condition_error"] for each in (run.diagnostics, run.classifier))
        return fake < 0.15 * run.clean_labels * real
    if not run.record.uses_labels or run.diagnostics.get("accuracy") is None or classes_permuted(run):
        return False
    real = run.real.get("class_accuracy") or run.classifier["accuracy"]  # the first is balanced, as the samples are
    return run.diagnostics["accuracy"] < run.required_accuracy(real, 0.15)


def merged_classes(run: Evidence) -> list[int]:
    if not run.record.uses_labels or label_ignored(run):
        return []
    return run.classes_below("separation_per_class", 0.03 * run.clean_labels**2)  # label noise shrinks class separation


def unlearned_classes(run: Evidence) -> list[int]:
    """Classes with a low accuracy that no other warning about labels explains."""
    if not (run.record.uses_labels and run.diagnostics.get("accuracy_per_class")) or label_ignored(run):
        return []
    real = run.real.get("class_accuracy_per_class") or [run.classifier["accuracy"]] * run.classes
    explained = {*permuted_classes(run), *merged_classes(run)}
    unlearned = []
    for label, accuracy in enumerate(run.diagnostics["accuracy_per_class"]):
        # A class that the classifier itself confuses loses accuracy to small flaws, so the odds must be 50 times lower.
        at_low_odds = real[label] / (real[label] + 50 * (1 - real[label]))
        required = min(run.required_accuracy(real[label], 0.2), at_low_odds)
        standard_error = math.sqrt(required * (1 - required) / run.samples_per_class)
        if accuracy < required - 2 * standard_error and real[label] > 1 / run.classes and label not in explained:
            unlearned.append(label)
    return unlearned if len(unlearned) >= run.classes / 20 else []  # with many classes, a few are always hard


def ended_worse(run: Evidence) -> bool:
    name = next((name for name in ("intra_fid", "cfid", "fid") if run.final.get(name) is not None), None)
    values = [row.get(name) if name else row.get("diagnostics", {}).get("distance") for row in run.curve]
    known = [value for value in values if value is not None]
    return bool(known) and known[-1] > 2 * min(known) and run.poor_samples


def copies_training_images(run: Evidence) -> bool:
    return (run.final.get("memorisation") or 0) > 0.25


# A warning is raised if its rule returns True or a non-empty list of the classes affected.
Rules = dict[str, Callable[[Evidence], bool | list[int]]]
DISCRIMINATOR_RULES: Rules = {
    "dead discriminator": dead_discriminator,
    "overpowering discriminator": overpowering_discriminator,
    "overfitting discriminator": overfitting_discriminator,
    "augmentation saturated": augmentation_saturated,
}
RULES: Rules = DISCRIMINATOR_RULES | {
    "far from the data": far_from_the_data,
    "mode collapse": lambda run: collapsed_classes(run) or mode_collapse(run),
    "label ignored": label_ignored,
    "classes permuted": lambda run: permuted_classes(run) or classes_permuted(run),
    "classes merged": merged_classes,
    "classes not learned": unlearned_classes,
    "ended worse": ended_worse,
    "copies training images": copies_training_images,
}


def check_health(
    record: RunRecord,
    scores: list[JsonObject],
    losses: list[JsonObject],
    protocol: JsonObject | None,
    real: dict[str, JsonObject],
) -> dict[str, list[str]]:
    """Map each of a run's health warnings to the names of the classes affected, or to [] if it concerns the whole run.

    It uses the run's metrics under `protocol` if there are any, or else under another. `real` is keyed by protocol id.
    """
    scored = [row["protocol"] for row in scores if row["step"] == record.step]
    if record.status not in SCORED or not scored:
        return {}
    own = protocol if protocol and protocol in scored else scored[-1]
    evidence = Evidence(record, [row for row in scores if row["protocol"] == own], losses, real.get(own["id"], {}))
    warnings, names = {}, record.dataset["class_names"]
    rules = RULES if record.status == "finished" else DISCRIMINATOR_RULES  # a sound run's early samples are poor too
    for warning, rule in rules.items():
        if found := rule(evidence):
            warnings[warning] = [names[label] for label in found] if isinstance(found, list) else []
    return warnings


def describe(warning: str, classes: list[str], most: int = 6) -> str:
    """A warning with its classes, such as "mode collapse (cat, dog)"."""
    rest = f" and {len(classes) - most} more" if len(classes) > most else ""
    return f"{warning} ({', '.join(classes[:most])}{rest})" if classes else warning
