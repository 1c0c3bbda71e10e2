"""Every key of an experiment file. The descriptions are the source of docs/experiments.md's reference."""

import math
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationInfo,
    field_validator,
    model_validator,
)

from bench.config.dataset_settings import DatasetSettings
from bench.config.schema import (
    BatchSize,
    Count,
    Decay,
    Distinct,
    Line,
    Listed,
    NotNegative,
    Number,
    Positive,
    Section,
    Size,
    choose,
    key,
    listed,
    one_of,
)
from bench.config.slurm_settings import SlurmSettings
from bench.metrics.catalog import HEADLINE_METRICS, METRICS, OTHER_HEADLINE_METRICS

FEATURE_SPACES = ("inception", "judge", "dinov2", "dinov2-base", "dinov2-large")
Augmentation = Literal["color", "translation", "cutout"]
Loss = Literal["hinge", "logistic", "least_squares", "wasserstein", "relativistic"]
Precision = Literal["float32", "bf16"]
SplitName = Literal["train", "test"]
Device = Literal["auto", "cpu", "cuda"]

JUDGE_SIZES = {"full": {"width": 64, "steps": 12_000}, "small": {"width": 16, "steps": 1_500}}
NOT_STORED = {"compile", "init"}  # the train keys that a run does not store; it stores what `init` leads to


def _auto_or_flag(value: Any) -> bool | str:
    try:
        return "auto" if str(value).lower() == "auto" else TypeAdapter(bool).validate_python(value)
    except ValueError:
        raise ValueError(f"should be auto, true or false, not {value!r:.60}") from None


class ModelSettings(Section):
    backbone: str = key(
        "sngan", "sngan, biggan, dcgan, r3gan or path/to/file.py:Class; it sets the defaults of model and train"
    )
    generator_width: Size | None = key(None, "by default the backbone's")
    discriminator_width: Size | None = key(None, "by default the backbone's")
    discriminator_parameters: Count | None = key(
        None, "instead of a width: each design gets the width that comes nearest to this number of parameters"
    )
    z_dim: Size = key(128, "the size of a latent")

    @model_validator(mode="after")
    def _one_size(self) -> Self:
        if self.discriminator_width and self.discriminator_parameters:
            raise ValueError("give discriminator_width or discriminator_parameters, not both")
        return self


def with_model_keys(model: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Update a `model` section. The discriminator's width and its number of parameters replace each other."""
    sizes = ("discriminator_width", "discriminator_parameters")
    replaced = sizes if any(map(changes.get, sizes)) else ()
    return {name: value for name, value in model.items() if name not in replaced} | dict(changes)


class TrainSettings(Section):
    steps: Count = key(50_000, "generator updates")
    init: str | None = key(
        None, "start from a run's weights; a results folder gives each run those of the same design and seed"
    )
    d_steps: Annotated[Count, Field(le=100)] = key(5, "discriminator updates after each generator update")
    batch_size: BatchSize = key(64, "real images in a discriminator update, which sees as many fakes")
    generator_batch_size: BatchSize = key(128, "fakes in a generator update")
    microbatch: BatchSize | None = key(
        None, "saves memory: each batch is processed in parts of at most this size, and their gradients add up"
    )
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
    loss: Annotated[Loss, one_of(Loss)] = key("hinge", "hinge, logistic, least_squares, wasserstein or relativistic")
    ema: Decay = key(0.0, "score a moving average of the generator with this decay, such as 1 − 10 / steps; 0 is off")
    ema_correction: bool = key(True, "leave the initial weights out of that average, as Adam corrects its own")
    flips: bool = key(False, "mirror half of the real images, where `dataset.symmetric` allows it")
    mirror: bool | None = key(None, "whether `consistency` and `ada` may mirror images; by default as `flips`")
    diffaugment: Annotated[list[Annotated[Augmentation, one_of(Augmentation)]], Distinct] = key(
        [], "DiffAugment: any of color, translation and cutout, or true for all three"
    )
    ada: Decay = key(0.0, "the target of adaptive augmentation, such as 0.6; 0 is off, here and in the next five")
    r1: NotNegative = key(0.0, "γ of the gradient penalty on real images")
    r2: NotNegative = key(0.0, "γ of the gradient penalty on fakes")
    gradient_penalty: NotNegative = key(0.0, "the weight of WGAN-GP's penalty, such as 10")
    lecam: NotNegative = key(0.0, "the weight of LeCam's penalty, such as 0.3")
    consistency: NotNegative = key(0.0, "the weight of balanced consistency regularisation, such as 10")
    pixel_loss: NotNegative = key(
        0.0, "for low_resolution, the weight of the generator's L1 distance to the real image"
    )
    penalty_every: Annotated[Count, Field(le=1000)] = key(
        1, "above 1, the three gradient penalties take a step of their own once in this many discriminator updates"
    )
    data_fraction: Annotated[Positive, Field(le=1)] = key(1.0, "the share of each class that the GAN is trained on")
    imbalance: Annotated[Positive, Field(ge=1)] = key(
        1.0, "class imbalance: the first class's number of training images over the last's"
    )
    label_noise: Annotated[NotNegative, Field(le=1)] = key(
        0.0, "symmetric label noise: the share of labels replaced at random"
    )
    spectral_norm: bool = key(True, "spectral normalisation of the discriminator")
    precision: Annotated[Precision, one_of(Precision)] = key(
        "float32", "float32, or bf16 autocast; an error where the device lacks it"
    )
    compile: Annotated[bool | Literal["auto"], BeforeValidator(_auto_or_flag)] = key(
        "auto", "compile the step, and on CUDA replay it as a graph; auto does so on a GPU, and falls back to eager"
    )

    @property
    def mirrors(self) -> bool:
        """Whether the regularisers' augmentations mirror images."""
        return self.flips if self.mirror is None else self.mirror

    @property
    def largest_pass(self) -> int:
        """The size of the largest batch or microbatch."""
        largest = max(self.batch_size, self.generator_batch_size)
        return min(largest, self.microbatch or largest)

    def parts(self, batch_size: int) -> int:
        """The number of microbatches that a batch of this size is split into."""
        return math.ceil(batch_size / (self.microbatch or batch_size))

    def rate_factor(self, step: int) -> float:
        """The learning rates' multiplier in the step with this index: constant, then falling linearly to zero."""
        decaying = self.steps * (1 - self.decay_start)
        return min(1.0, (self.steps - step) / decaying) if decaying else 1.0

    def of_network(self, network: str, name: Literal["lr", "weight_decay"]) -> float:
        own = getattr(self, f"{network}_{name}")
        return getattr(self, name) if own is None else own

    @field_validator("diffaugment", mode="before")
    @classmethod
    def _all_or_none(cls, value: Any) -> Any:
        return listed({"True": get_args(Augmentation), "False": []}.get(str(value), value))

    @field_validator("diffaugment")
    @classmethod
    def _fixed_order(cls, value: list[str]) -> list[str]:
        return sorted(value, key=get_args(Augmentation).index)


class JudgeSettings(Section):
    width: Size = key(64, "the first layer's width; the features are 8 times as wide")
    steps: Count = key(12_000, "updates of 128 images; at most 40 passes over the data")
    flips: bool = key(False, "train on mirrored images too, where `dataset.symmetric` allows it")
    seed: Annotated[int, Number, Field(ge=0)] = key(0, "the seed of the classifier's training")


def _built_in_or_own(choices: Iterable[str]) -> BeforeValidator:
    """A name with a colon, such as file.py:Name, is not built in."""

    def validate(word: Any) -> str:
        if str(word).endswith(".py"):
            raise ValueError(f"name the class or function too, as in {word}:Name")
        return word.replace("timm:timm/", "timm:") if isinstance(word, str) and ":" in word else choose(word, choices)

    return BeforeValidator(validate)


def metric_name(reference: str) -> str:
    """A user's metric goes by its function's name."""
    return reference.rpartition(":")[2]


SpaceName = Annotated[str, _built_in_or_own(FEATURE_SPACES)]
MetricName = Annotated[str, _built_in_or_own(METRICS)]
InputSize = Annotated[Size, Field(ge=8, le=1024)]


class FeatureSpace(Section):
    name: SpaceName
    weights: str | None = None
    size: InputSize | None = None

    @model_validator(mode="before")
    @classmethod
    def _name_alone(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _judge_has_no_weights(self) -> Self:
        if self.name == "judge" and (self.weights or self.size):
            raise ValueError("weights and size are for pretrained features; remove them from judge")
        return self


class EvalSettings(Section):
    every: Count = key(10_000, "steps between evaluations; the last step is always scored")
    samples: Annotated[Count, Field(le=1_000_000)] = key(
        50_000, "generated images to score, class-balanced and as uint8"
    )
    features: SpaceName = key(
        "inception", "inception, dinov2, dinov2-base, dinov2-large, timm:NAME, file.py:Class, or judge (the classifier)"
    )
    weights: str | None = key(None, "that network's weights in a local file or folder, instead of the download")
    size: InputSize | None = key(None, "the size of its input, in pixels; by default the network's own")
    also_features: Annotated[list[FeatureSpace], Listed, Distinct, Field(max_length=8)] = key(
        [], "further feature spaces for the last step's samples; each is a name, or has name, weights and size"
    )
    reference: Annotated[SplitName, one_of(SplitName)] = key("train", "the real images compared with: train or test")
    real_samples: Count | None = key(None, "how many of them, class-balanced; by default all")
    reweight: bool = key(True, "give each class the same weight on both sides of a metric that pools the classes")
    metrics: Annotated[list[MetricName], Listed, Distinct, Field(min_length=1)] = key(
        HEADLINE_METRICS,
        "any of those in metrics.md, or your own as file.py:name; other conditions have other defaults",
    )
    judge: JudgeSettings = key(JudgeSettings(), "the evaluation classifier: full, small, or its keys")
    batch_size: Size = key(100, "images scored at once; changes memory use, not the metrics")

    @field_validator("features", mode="before")
    @classmethod
    def _is_a_name(cls, value: Any) -> Any:
        if isinstance(value, dict):
            raise ValueError("should be a name; give the network's weights and size as eval.weights and eval.size")
        return value

    @field_validator("judge", mode="before")
    @classmethod
    def _named_size(cls, value: Any) -> Any:
        return JUDGE_SIZES[choose(value, JUDGE_SIZES)] if isinstance(value, str) else value

    @model_validator(mode="after")
    def _spaces_and_metrics_are_distinct(self) -> Self:
        if self.features == "judge" and (self.weights or self.size):
            raise ValueError("weights and size are for pretrained features; set eval.weights and eval.size to null")
        if self.space in self.also_features:
            raise ValueError(f"{self.features} is in both features and also_features; remove it from also_features")
        if len(set(names := self.metric_names)) < len(names):
            raise ValueError(f"two metrics are called {max(names, key=names.count)}; rename your function")
        return self

    @property
    def space(self) -> FeatureSpace:
        return FeatureSpace(name=self.features, weights=self.weights, size=self.size)

    @property
    def metric_names(self) -> list[str]:
        return list(map(metric_name, self.metrics))

    def in_space(self, space: FeatureSpace, metrics: list[str]) -> "EvalSettings":
        keys = {"features": space.name, "weights": space.weights, "size": space.size}
        return self.model_copy(update=keys | {"also_features": [], "metrics": metrics})


Grid = dict[str, Annotated[list[Any], Listed, Field(min_length=1)]]


class DesignEntry(Section):
    """One item of `designs`. Any other key is an option of the design."""

    model_config = ConfigDict(extra="allow")

    name: str = key(..., "a built-in design, path/to/file.py:Class or module:Class")
    label: Line = key(..., "its name in tables; by default the design's or the class's")
    model: dict[str, Any] = key({}, "model settings for this design alone")
    train: dict[str, Any] = key({}, "training settings for this design alone")
    sweep: Grid = key({}, "a grid over its own options, or over train and model keys")
    search: Any = key(None, "ranges and choices for its own options, or for train and model keys")


class Tuning(Section):
    """What bench.best says of the sweep or search that chose an experiment's settings."""

    seeds: Annotated[list[int], Listed] = key([], "written by bench.best: the tuning seeds, which `seeds` may not use")
    settings: dict[str, Count] = key({}, "for each design, how many settings were tried; tables state it")
    runs: dict[str, Count] = key({}, "for each design, how many runs that took")
    steps: dict[str, Count] = key({}, "for each design, the length of its shortest tuning run")
    code: dict[str, str] = key({}, "for each design of your own, a hash of the source code that was tuned")


class Adaptive(Section):
    max_seeds: Annotated[Count, Field(ge=2, le=1000)] = key(
        12, "with `adaptive`, seeds are added in rounds until each comparison is settled or has this many"
    )
    margin: NotNegative = key(
        0.25, "designs are equivalent if their ratio is surely within 1 + margin, or shares within 2 points"
    )


class Experiment(Section):
    dataset: DatasetSettings
    designs: Annotated[list[DesignEntry], Field(min_length=1)]
    baseline: Line | None = key(None, "the name of the design that the others are tested against; by default the first")
    seeds: Annotated[list[Annotated[int, Number, Field(ge=0, lt=2**32)]], Listed, Distinct, Field(min_length=1)] = key(
        [0, 1, 2, 3, 4], "one run of each design per seed"
    )
    adaptive: Adaptive | None = None
    model: ModelSettings = ModelSettings()
    train: TrainSettings = TrainSettings()
    eval: EvalSettings = Field(default=EvalSettings(), validate_default=True)
    primary_metric: Line | None = key(
        None, "the metric on which the report answers and `bench.best` picks; by default `intra_fid`, or else `cfid`"
    )
    sweep: Grid = key({}, "a grid over train and model keys, as in {train.lr: [1e-4, 2e-4]}")
    search: dict[str, Any] = key(
        {}, "equal random search, as in {trials: 12, prune: true, train.lr: {log: [1e-4, 4e-3]}}"
    )
    scenarios: Annotated[dict[Line, dict[str, Any]], Field(max_length=100)] = key(
        {}, "named sets of overrides, as in {clean: {}, noisy: {train.label_noise: 0.4}}; each gets a results folder"
    )
    tuning: Tuning = Tuning()
    stop_at: Count | None = key(None, "pause every run at this step, and score it there")
    slurm: SlurmSettings = SlurmSettings()
    device: Annotated[Device, one_of(Device)] = key("auto", "auto, cpu or cuda")
    gpus_per_run: Annotated[Count, Field(le=64)] = key(
        1, "the GPUs of one node that share a run's microbatches; with device=cpu, the number of processes"
    )
    hang_seconds: Positive = key(900.0, "a run on several GPUs fails if none of them makes progress for this long")
    check: bool = key(True, "compare a GPU's arithmetic with the CPU's before it trains or scores")
    tensorboard: bool = key(False, "also write losses, metrics and samples for TensorBoard")
    threads: Size | None = key(
        None, "CPU threads for each run, or for each of its GPUs; by default its share of the cores"
    )
    checkpoint_seconds: NotNegative = key(120.0, "time between checkpoints")
    keep_checkpoint: bool = key(True, "keep a finished run's last checkpoint, so that it can be trained further")

    @property
    def most_seeds(self) -> int:
        return max(len(self.seeds), self.adaptive.max_seeds if self.adaptive else 0)

    @model_validator(mode="before")
    @classmethod
    def _names_no_test(cls, value: Any) -> Any:
        if isinstance(value, dict) and "test" in value:
            raise ValueError("test: remove this key; every comparison now uses the moderated t-test")
        return value

    @field_validator("adaptive", mode="before")
    @classmethod
    def _on_or_off(cls, value: Any) -> Any:
        return {"True": {}, "False": None}.get(str(value), value)

    @field_validator("eval")
    @classmethod
    def _metrics_of_condition(cls, settings: EvalSettings, others: ValidationInfo) -> EvalSettings:
        defaults = OTHER_HEADLINE_METRICS.get(getattr(others.data.get("dataset"), "condition", ""))
        is_unset = defaults and "metrics" not in settings.model_fields_set
        return settings.model_copy(update={"metrics": defaults}) if is_unset else settings

    @field_validator("eval")
    @classmethod
    def _no_flips_that_change_the_condition(cls, settings: EvalSettings, others: ValidationInfo) -> EvalSettings:
        if getattr(others.data.get("dataset"), "keeps_condition_when_mirrored", True):
            return settings
        return settings.model_copy(update={"judge": settings.judge.model_copy(update={"flips": False})})

    @field_validator("primary_metric")
    @classmethod
    def _is_known(cls, metric: str | None, others: ValidationInfo) -> str | None:
        if metric is None or "eval" not in others.data:
            return metric
        own = [name for name in others.data["eval"].metric_names if name not in METRICS]
        if (name := metric_name(metric)) not in own:
            name = choose(name, [*(built_in for built_in, kind in METRICS.items() if kind.better), *own])
        return name

    @field_validator("tuning")
    @classmethod
    def _fresh_seeds(cls, tuning: Tuning, others: ValidationInfo) -> Tuning:
        if used := set(others.data.get("seeds", ())) & set(tuning.seeds):
            raise ValueError(
                f"seed {min(used)} chose these settings, so its metrics are biased by selection; set other seeds"
            )
        return tuning
