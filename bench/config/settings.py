"""Every key of an experiment file. The descriptions are the source of docs/keys.md."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationInfo, field_validator, model_validator

from bench.config.dataset_settings import DatasetSettings
from bench.config.schema import (
    CODE,
    BatchSize,
    Count,
    Decay,
    Distinct,
    FilePath,
    Line,
    Listed,
    NotNegative,
    Number,
    Positive,
    Section,
    Size,
    built_in_or_own,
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
Share = Annotated[NotNegative, Field(le=1)]

NOT_STORED = {"compile", "init"}  # the train keys that a run does not store; it stores what `init` leads to
UNSET = "(default)"  # in a design's entry, undoes a shared key; a results folder's experiment.yaml may need that


def _auto_or_flag(value: Any) -> bool | str:
    try:
        return "auto" if str(value).lower() == "auto" else TypeAdapter(bool).validate_python(value)
    except ValueError:
        raise ValueError(f"should be auto, true or false, not {value!r:.60}") from None


def _augmentations(value: Any) -> list[str]:
    """In one fixed order. True stands for all of them."""
    known = get_args(Augmentation)
    if isinstance(value, bool):
        return list(known) if value else []
    return sorted((choose(word, known) for word in listed(value)), key=known.index)


class ModelSettings(Section):
    backbone: Annotated[str, CODE] = key(
        "sngan", "the architecture and its training defaults: sngan, biggan, dcgan, r3gan or path/to/file.py:Class"
    )
    generator_width: Size | None = key(None, "the generator's base channels; by default the backbone's")
    discriminator_width: Size | None = key(None, "the discriminator's base channels; by default the backbone's")
    discriminator_parameters: Count | None = key(
        None, "instead of a width, the number of parameters that each design's discriminator comes nearest to"
    )
    z_dim: Size = key(128, "the size of the generator's noise vector")

    @model_validator(mode="after")
    def _one_size(self) -> Self:
        if self.discriminator_width and self.discriminator_parameters:
            raise ValueError("give discriminator_width or discriminator_parameters, not both")
        return self


def with_model_keys(model: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Update a `model` section. The discriminator's width and its number of parameters replace each other."""
    sizes = ("discriminator_width", "discriminator_parameters")
    replaced = sizes if any(changes.get(size) not in (None, UNSET) for size in sizes) else ()
    return {name: None if name in replaced else value for name, value in model.items()} | dict(changes)


class TrainSettings(Section):
    steps: Count = key(50_000, "the number of generator updates")
    init: FilePath | None = key(
        None, "the run whose weights training starts from, or a results folder with a run of the same design and seed"
    )
    d_steps: Annotated[Count, Field(le=100)] = key(5, "the number of discriminator updates per generator update")
    batch_size: BatchSize = key(64, "the number of real images, and of fakes, in a discriminator update")
    generator_batch_size: BatchSize = key(128, "the number of fakes in a generator update")
    microbatch: BatchSize | None = key(None, "to save memory, accumulate gradients over parts of at most this size")
    lr: Positive = key(2e-4, "Adam's learning rate for both networks")
    generator_lr: Positive | None = key(None, "the generator's learning rate, in place of `lr`")
    discriminator_lr: Positive | None = key(None, "the discriminator's learning rate, in place of `lr`")
    betas: tuple[Decay, Decay] = key((0.0, 0.9), "Adam's β₁ and β₂")
    decay_start: Share = key(0.0, "the fraction of the run after which the learning rates fall linearly to zero")
    weight_decay: NotNegative = key(0.0, "Adam's L2 penalty on the weights of both networks")
    generator_weight_decay: NotNegative | None = key(None, "replaces `weight_decay` for the generator")
    discriminator_weight_decay: NotNegative | None = key(None, "replaces `weight_decay` for the discriminator")
    loss: Annotated[Loss, one_of(Loss)] = key(
        "hinge", "the adversarial loss: hinge, logistic, least_squares, wasserstein or relativistic"
    )
    ema: Decay = key(0.0, "above 0, score a moving average of the generator with this decay, such as 1 − 10 / steps")
    ema_correction: bool = key(True, "leave the initial weights out of the moving average, as Adam's correction does")
    flips: bool = key(False, "mirror half of the real images, if `dataset.symmetric` allows it")
    mirror: bool | None = key(None, "whether `consistency` and `ada` may mirror images; by default if `flips` is set")
    diffaugment: Annotated[list[Augmentation], BeforeValidator(_augmentations), Distinct] = key(
        [], "DiffAugment's transformations: any of color, translation and cutout, or true for all three"
    )
    ada: Decay = key(0.0, "the target of adaptive discriminator augmentation, such as 0.6; 0 turns it off")
    r1: NotNegative = key(0.0, "the weight γ of the R1 gradient penalty, on real images")
    r2: NotNegative = key(0.0, "the weight γ of the R2 gradient penalty, on fakes")
    gradient_penalty: NotNegative = key(0.0, "the weight of WGAN-GP's gradient penalty, such as 10")
    lecam: NotNegative = key(0.0, "the weight of LeCam regularisation, such as 0.3")
    consistency: NotNegative = key(0.0, "the weight of balanced consistency regularisation, such as 10")
    pixel_loss: NotNegative = key(0.0, "in super-resolution, the weight of a fake's L1 distance to the real image")
    penalty_every: Annotated[Count, Field(le=1000)] = key(
        1, "apply `r1`, `r2` and `gradient_penalty` only once in this many discriminator updates (lazy regularisation)"
    )
    data_fraction: Annotated[Positive, Field(le=1)] = key(1.0, "the fraction of each class that the GAN is trained on")
    imbalance: Annotated[Positive, Field(ge=1)] = key(
        1.0, "class imbalance: the first class keeps all its training images, and the last keeps one in this many"
    )
    label_noise: Share = key(0.0, "the fraction of the training labels that are redrawn at random")
    spectral_norm: bool = key(True, "apply spectral normalisation to the discriminator")
    precision: Annotated[Precision, one_of(Precision)] = key("float32", "train in float32, or with bf16 autocast")
    compile: Annotated[bool | Literal["auto"], BeforeValidator(_auto_or_flag)] = key(
        "auto", "compile the training step, and on CUDA replay it as a graph; auto does so on a GPU, if that works"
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


class JudgeSettings(Section):
    width: Size = key(64, "the channels of the classifier's first layer; it has 8 times as many features")
    steps: Count = key(12_000, "the classifier's updates, of 128 images each; it stops after 40 passes over the data")
    flips: bool = key(False, "train the classifier on mirrored images too, if `dataset.symmetric` allows it")
    seed: Annotated[int, Number, Field(ge=0)] = key(0, "the seed of the classifier's training")


def _space_name(word: Any) -> str:
    return built_in_or_own(word, FEATURE_SPACES).replace("timm:timm/", "timm:")


def metric_name(reference: str) -> str:
    """A user's metric goes by its function's name."""
    return reference.rpartition(":")[2]


SpaceName = Annotated[str, CODE, BeforeValidator(_space_name)]
MetricName = Annotated[str, CODE, BeforeValidator(lambda word: built_in_or_own(word, METRICS))]
InputSize = Annotated[Size, Field(ge=8, le=1024)]


class FeatureSpace(Section):
    name: SpaceName
    weights: FilePath | None = None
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
    every: Count = key(10_000, "the number of steps between evaluations; the last step is always scored")
    samples: Annotated[Count, Field(le=1_000_000)] = key(50_000, "how many fakes are scored, balanced over the classes")
    features: SpaceName = key(
        "inception",
        "the feature network: inception, dinov2, dinov2-base, dinov2-large, timm:NAME, path/to/file.py:Class, "
        "or judge for the evaluation classifier",
    )
    weights: FilePath | None = key(None, "a file or folder with the feature network's weights, instead of a download")
    size: InputSize | None = key(None, "the size of the feature network's input, in pixels; by default its own")
    also_features: Annotated[list[FeatureSpace], CODE, Listed, Distinct, Field(max_length=8)] = key(
        [], "further feature networks that score the last step; each is a name, or has `name`, `weights` and `size`"
    )
    reference: Annotated[SplitName, one_of(SplitName)] = key("train", "compare the fakes with the train or test split")
    real_samples: Count | None = key(None, "how many real images are used, balanced over the classes; by default all")
    reweight: bool = key(True, "give each class the same weight, among real images and fakes, in metrics such as FID")
    metrics: Annotated[list[MetricName], Listed, Distinct, Field(min_length=1)] = key(
        HEADLINE_METRICS, "[built-in metrics](metrics.md), or your own as file.py:name; the default is for classes"
    )
    judge: JudgeSettings = key(
        JudgeSettings(), "the evaluation classifier: full (the default), small (width 16, 1,500 steps), or its keys"
    )
    batch_size: Size = key(100, "how many images are scored at once; it changes the memory used, and no metric")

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


Grid = Annotated[dict[str, Annotated[list[Any], Listed, Field(min_length=1)]], BeforeValidator(lambda grid: grid or {})]


class DesignEntry(Section):
    """One item of `designs`. Any other key is an option of the design."""

    model_config = ConfigDict(extra="allow")

    name: Annotated[str, CODE] = key(..., "a built-in design, or your own as path/to/file.py:Class or module:Class")
    label: Line = key(..., "the design's name in tables and overrides; by default the name of the design or class")
    model: dict[str, Any] = key({}, "`model` keys for this design alone")
    train: dict[str, Any] = key({}, "`train` keys for this design alone")
    sweep: Grid = key({}, "a grid for this design alone, over its options or over `train` and `model` keys")
    search: Any = key(None, "search ranges for this design alone, of its options or of `train` and `model` keys")


class Search(Section):
    """Any other key is a train or model key, with its range."""

    model_config = ConfigDict(extra="allow")

    trials: Annotated[Count, Field(le=10_000)] | None = key(None, "the number of trials that each design gets")
    prune: bool = key(False, "stop the worse half of the trials at a quarter of their steps, and again at a half")


class Tuning(Section):
    """What bench.best says of the sweep or search that chose an experiment's settings."""

    seeds: Annotated[list[int], Listed] = key([], "the seeds of the tuning, which `seeds` may not use again")
    settings: dict[str, Count] = key({}, "for each design, how many settings were tried; `bench.best` writes `tuning`")
    runs: dict[str, Count] = key({}, "for each design, how many runs its tuning took")
    steps: dict[str, Count] = key({}, "for each design, the length of its shortest tuning run")
    code: dict[str, str] = key({}, "for each design of your own, a hash of the source code that was tuned")


class Adaptive(Section):
    max_seeds: Annotated[Count, Field(ge=2, le=1000)] = key(
        12, "with `adaptive`, seeds are added in rounds until each comparison is settled or has this many"
    )
    margin: NotNegative = key(
        0.25, "designs are equivalent if their ratio is significantly within 1 + margin (for proportions, 2 points)"
    )


class Experiment(Section):
    dataset: DatasetSettings
    designs: Annotated[list[DesignEntry], Field(min_length=1)]
    baseline: Line | None = key(None, "the design that the others are tested against; by default the first")
    seeds: Annotated[list[Annotated[int, Number, Field(ge=0, lt=2**32)]], Listed, Distinct, Field(min_length=1)] = key(
        [0, 1, 2, 3, 4], "the random seeds; each design is trained once with each"
    )
    adaptive: Adaptive | None = None
    model: ModelSettings = ModelSettings()
    train: TrainSettings = TrainSettings()
    eval: EvalSettings = Field(default=EvalSettings(), validate_default=True)
    primary_metric: Line | None = key(
        None, "the metric that ranks the designs; by default `intra_fid` for classes, and `cfid` for other conditions"
    )
    sweep: Grid = key({}, "a grid over `train` and `model` keys, as in {train.lr: [1e-4, 2e-4]}")
    search: Search = key(Search(), "a random search over up to 32 keys: {trials: 12, train.lr: {log: [1e-4, 4e-3]}}")
    scenarios: Annotated[dict[Line, dict[str, Any]], Field(max_length=100)] = key(
        {}, "up to 100 named sets of overrides, under each of which all designs run: {noisy: {train.label_noise: 0.4}}"
    )
    tuning: Tuning = Tuning()
    stop_at: Count | None = key(None, "pause every run at this step, and score it there")
    slurm: SlurmSettings = SlurmSettings()
    device: Annotated[Device, one_of(Device)] = key("auto", "cpu or cuda; auto takes a GPU if there is one")
    gpus_per_run: Annotated[Count, Field(le=64)] = key(
        1, "how many GPUs of one node share a run's microbatches; with `device: cpu`, how many processes do"
    )
    hang_seconds: Positive = key(900.0, "a run on several GPUs fails if none of them makes progress for this long")
    check: bool = key(True, "compare a GPU's arithmetic with the CPU's before it trains or scores")
    tensorboard: bool = key(False, "also write losses, metrics and samples for `tensorboard --logdir results`")
    threads: Size | None = key(None, "the CPU threads of a run, or of each of its GPUs; by default its share of cores")
    checkpoint_seconds: NotNegative = key(120.0, "the time between a run's checkpoints")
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

    @field_validator("designs")
    @classmethod
    def _labels_differ(cls, designs: list[DesignEntry]) -> list[DesignEntry]:
        labels = [entry.label.lower() for entry in designs]  # they name folders, and some systems ignore case
        for entry in designs:
            if labels.count(entry.label.lower()) > 1:
                raise ValueError(f"{entry.label} is listed twice; remove one, or give it a label of its own")
        return designs

    @field_validator("eval")
    @classmethod
    def _suits_the_condition(cls, settings: EvalSettings, others: ValidationInfo) -> EvalSettings:
        dataset = others.data.get("dataset")
        if dataset and dataset.condition in OTHER_HEADLINE_METRICS and "metrics" not in settings.model_fields_set:
            settings = settings.model_copy(update={"metrics": OTHER_HEADLINE_METRICS[dataset.condition]})
        if dataset and not dataset.keeps_condition_when_mirrored:
            settings = settings.model_copy(update={"judge": settings.judge.model_copy(update={"flips": False})})
        return settings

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
