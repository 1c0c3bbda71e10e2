"""Every key of an experiment file. The descriptions are the source of docs/experiments.md's reference."""

import re
from collections.abc import Iterable
from functools import partial
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from bench.errors import nearest
from bench.metric_catalog import HEADLINE_METRICS, METRICS

ALIASES = {"is": "inception_score", "memorization": "memorisation", "fp32": "float32", "bfloat16": "bf16"}


def choose(word: Any, choices: Iterable[str]) -> str:
    """The choice that `word` spells, whatever its case and punctuation: CIFAR-10 is cifar10."""
    bare = partial(re.sub, r"[\s_\-‐‑–]", "")
    spelt = {bare(choice): choice for choice in choices}
    key = bare(ALIASES.get(str(word).lower(), str(word).lower()))
    if key not in spelt:
        raise ValueError(f"{word!r} is not known; {nearest(word, spelt.values())}")
    return spelt[key]


def one_of(choices: Any) -> BeforeValidator:
    return BeforeValidator(lambda word: choose(word, get_args(choices) or choices))


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"should be a number, not {str(value).lower()}")
    return value


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _distinct(values: list[Any]) -> list[Any]:
    seen = set()
    for value in values:
        if value in seen:
            raise ValueError(f"{value} is listed twice; remove one")
        seen.add(value)
    return values


def _one_line(text: str) -> str:
    if not text.strip() or re.search(r"[\x00-\x1f\x7f]", text):
        raise ValueError("should be one line of text")
    return text.strip()


Number, Listed, Distinct = BeforeValidator(_number), BeforeValidator(_listed), AfterValidator(_distinct)
Count = Annotated[int, Number, Field(ge=1, le=10**9)]
Size = Annotated[int, Number, Field(ge=1, le=8192)]
BatchSize = Annotated[int, Number, Field(ge=2, le=65536)]
Positive = Annotated[float, Number, Field(gt=0)]
NotNegative = Annotated[float, Number, Field(ge=0)]
Decay = Annotated[float, Number, Field(ge=0, lt=1)]
Line = Annotated[str, Field(max_length=200), AfterValidator(_one_line)]

DatasetName = Literal["digits", "cifar10", "cifar100", "mnist", "fashion_mnist", "svhn", "custom"]
FeatureSpace = Literal["inception", "judge", "dinov2"]
Augmentation = Literal["color", "translation", "cutout"]
Loss = Literal["hinge", "logistic"]
Precision = Literal["float32", "bf16"]
SplitName = Literal["train", "test"]
Device = Literal["auto", "cpu", "cuda"]

JUDGE_SIZES = {"full": {"width": 64, "steps": 12_000}, "small": {"width": 16, "steps": 1_500}}


def key(default: Any, description: str) -> Any:
    return Field(default, description=description)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_means_defaults(cls, value: Any) -> Any:
        return {} if value is None else value


class DatasetSettings(Section):
    name: Annotated[DatasetName, one_of(DatasetName)] = key(
        ..., "digits, cifar10, cifar100, mnist, fashion_mnist, svhn, or custom for your own images"
    )
    path: str | None = key(None, "where its files lie; without it, a standard dataset is downloaded")
    resolution: Literal[8, 16, 32, 64, 128] = key(32, "8, 16, 32, 64 or 128 pixels; 8 by default for digits")
    channels: Literal[1, 3] | None = key(None, "1 or 3; by default 1 if every image is grey")
    title: Line | None = key(None, "the dataset's name in reports")

    @model_validator(mode="before")
    @classmethod
    def _native_resolution(cls, value: Any) -> Any:
        digits = isinstance(value, dict) and str(value.get("name")).lower() == "digits"
        return {"resolution": 8, **value} if digits else value

    @model_validator(mode="after")
    def _path_suits_name(self) -> Self:
        if self.name == "custom" and not self.path:
            raise ValueError("custom needs dataset.path: class folders, an archive of them, or an .npz file")
        if self.name == "digits" and self.path:
            raise ValueError("digits has no path; for your own images set dataset.name to custom")
        return self


class ModelSettings(Section):
    generator_width: Size | None = key(None, "256; from 64 px it is the narrowest block's width, and 64")
    discriminator_width: Size | None = key(None, "128; from 64 px it is the narrowest block's width, and 64")
    z_dim: Size = key(128, "the size of a latent")


class TrainSettings(Section):
    steps: Count = key(50_000, "generator updates")
    d_steps: Annotated[Count, Field(le=100)] = key(5, "discriminator updates after each of them")
    batch_size: BatchSize = key(64, "real images in a discriminator update, which sees as many fakes")
    generator_batch_size: BatchSize = key(128, "fakes in a generator update")
    lr: Positive = key(2e-4, "Adam's learning rate")
    generator_lr: Positive | None = key(None, "replaces lr for the generator")
    discriminator_lr: Positive | None = key(None, "replaces lr for the discriminator")
    betas: tuple[Decay, Decay] = key((0.0, 0.9), "Adam's betas")
    decay_start: Annotated[NotNegative, Field(le=1)] = key(
        0.0, "the share of the run after which the learning rates fall linearly to zero"
    )
    weight_decay: NotNegative = key(0.0, "Adam's L2 penalty")
    generator_weight_decay: NotNegative | None = key(None, "replaces weight_decay for the generator")
    discriminator_weight_decay: NotNegative | None = key(None, "replaces weight_decay for the discriminator")
    loss: Annotated[Loss, one_of(Loss)] = key("hinge", "hinge or logistic")
    ema: Decay = key(0.0, "score a moving average of the generator with this decay, such as 0.999; 0 is off")
    flips: bool = key(False, "mirror half of the real images")
    diffaugment: Annotated[list[Annotated[Augmentation, one_of(Augmentation)]], Distinct] = key(
        [], "DiffAugment: any of color, translation and cutout, or true for all three"
    )
    spectral_norm: bool = key(True, "spectral normalisation of the discriminator")
    precision: Annotated[Precision, one_of(Precision)] = key(
        "float32", "float32, or bf16 autocast; an error where the device lacks it"
    )
    compile: bool = key(False, "compile the networks, and on CUDA replay the step as a graph")

    @field_validator("diffaugment", mode="before")
    @classmethod
    def _all_or_none(cls, value: Any) -> Any:
        return _listed({"True": get_args(Augmentation), "False": []}.get(str(value), value))

    @field_validator("diffaugment")
    @classmethod
    def _fixed_order(cls, value: list[str]) -> list[str]:
        return sorted(value, key=get_args(Augmentation).index)


class JudgeSettings(Section):
    width: Size = key(64, "the first layer's width; the features are 8 times as wide")
    steps: Count = key(12_000, "updates of 128 images; at most 40 passes over the data")
    flips: bool = key(False, "train on mirrored images too; wrong for digits and text")
    seed: Annotated[int, Number, Field(ge=0)] = key(0, "another seed gives another judge")


class EvalSettings(Section):
    every: Count = key(10_000, "steps between evaluations; the last step is always scored")
    samples: Annotated[Count, Field(le=1_000_000)] = key(50_000, "fakes scored, class-balanced, as uint8")
    features: Annotated[FeatureSpace, one_of(FeatureSpace)] = key("inception", "inception, judge or dinov2")
    weights: str | None = key(None, "a local Inception file or DINOv2 folder, instead of the download")
    reference: Annotated[SplitName, one_of(SplitName)] = key("train", "the real images compared with: train or test")
    real_samples: Count | None = key(None, "how many of them, class-balanced; by default all")
    metrics: Annotated[list[Annotated[str, one_of(METRICS)]], Listed, Distinct, Field(min_length=1)] = key(
        HEADLINE_METRICS, "any of those in metrics.md"
    )
    judge: JudgeSettings = key(JudgeSettings(), "the classifier behind class accuracy: full, small, or its keys")
    batch_size: Size = key(100, "images scored at once; changes memory use, not scores")

    @field_validator("judge", mode="before")
    @classmethod
    def _named_size(cls, value: Any) -> Any:
        return JUDGE_SIZES[choose(value, JUDGE_SIZES)] if isinstance(value, str) else value

    @model_validator(mode="after")
    def _judge_has_no_weights(self) -> Self:
        if self.weights and self.features == "judge":
            raise ValueError("weights are for inception or dinov2 features; set eval.weights to null")
        return self


class SlurmSettings(Section):
    site: str | None = key(None, "a YAML file of these same keys, which the experiment's own override")
    partition: Line | None = key(None, "--partition")
    account: Line | None = key(None, "--account")
    qos: Line | None = key(None, "--qos")
    constraint: Line | None = key(None, "--constraint")
    gpus: Annotated[int, Number, Field(ge=0)] | None = key(1, "--gpus-per-node; 0 or null leaves it out")
    cpus: Size | None = key(None, "--cpus-per-task")
    mem_gb: Positive | None = key(None, "--mem, in GB")
    timeout_min: Annotated[Count, Field(ge=2)] | None = key(240, "--time, in minutes; null leaves it out")
    throttle: Count | None = key(None, "the most runs at once")
    report_partition: Line | None = key(None, "the partition of the report job, which asks for no GPU")
    setup: Annotated[list[str], Listed] = key([], "shell lines run first in every job, such as module load")
    options: dict[Annotated[str, Field(pattern=r"^[\w-]+$")], bool | Line] = key(
        {}, "further sbatch options, as in {gres: 'gpu:a100:1', exclusive: true}"
    )


Grid = dict[str, Annotated[list[Any], Listed, Field(min_length=1)]]


class DesignEntry(Section):
    """One item of `designs`. Any other key is an option of the design."""

    model_config = ConfigDict(extra="allow")

    name: str = key(..., "a built-in design, path/to/file.py:Class or module:Class")
    label: Line = key(..., "its name in tables; by default the design's or the class's")
    model: dict[str, Any] = key({}, "model settings for this design alone")
    train: dict[str, Any] = key({}, "training settings for this design alone")
    sweep: Grid = key({}, "a grid over its own options, or over train and model keys")


class Experiment(Section):
    dataset: DatasetSettings
    designs: Annotated[list[DesignEntry], Field(min_length=1)]
    baseline: Line | None = key(None, "the label that the others are tested against; by default the first")
    seeds: Annotated[list[Annotated[int, Number, Field(ge=0, lt=2**32)]], Listed, Distinct, Field(min_length=1)] = key(
        [0, 1, 2, 3, 4], "one run of each design per seed"
    )
    model: ModelSettings = ModelSettings()
    train: TrainSettings = TrainSettings()
    eval: EvalSettings = EvalSettings()
    sweep: Grid = key({}, "a grid over train and model keys, as in {train.lr: [1e-4, 2e-4]}")
    slurm: SlurmSettings = SlurmSettings()
    device: Annotated[Device, one_of(Device)] = key("auto", "auto, cpu or cuda")
    threads: Size | None = key(None, "CPU threads a run; by default its share of the cores")
    checkpoint_seconds: NotNegative = key(120.0, "time between checkpoints")
