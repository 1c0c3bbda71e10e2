"""The settings under `dataset` in an experiment file."""

from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from bench.config.schema import FilePath, Line, Listed, Number, Section, choose, key, listed, one_of

DatasetName = Literal["digits", "cifar10", "cifar100", "mnist", "fashion_mnist", "svhn", "custom"]
ConditionName = Literal["class", "attributes", "values", "embedding", "low_resolution"]
Derivation = Literal["edits", "rotation", "random_features", "one_hot"]
DERIVED_KINDS = {"edits": "attributes", "rotation": "values", "random_features": "embedding", "one_hot": "embedding"}
CONDITION_KEYS = ("condition", "derive", "factor")
OTHER_KINDS = "if the condition is not a class, set dataset.condition to attributes, values or embedding"
ExtraBand = Literal["opacity", "ignore"]
# These keys say how to read a custom dataset's files, and do not apply to a standard dataset.
READING_KEYS = ("train", "test", "labels", "columns", "file_column", "label_column", "value_range", "extra_band")


def _classes(value: Any) -> Any:
    several = len(value) if isinstance(value, list | tuple) else value
    if value is not None and (type(several) is not int or (several < 2 and value != 0)):
        raise ValueError(f"should be two or more names, as in [cat, dog], or a number from 2 up, not {value!r:.60}")
    return value


def _one_or_several(value: Any) -> Any:
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def _black_and_white(values: list[float]) -> list[float]:
    if len(values) != 2 or values[0] >= values[1]:
        raise ValueError("should be the value of black and then a greater one for white, as in [0, 4095]")
    return values


Names = Annotated[list[Annotated[str, Field(min_length=1, max_length=4096)]], Listed, Field(min_length=1)]
ValueRange = Annotated[list[Annotated[float, Number]], Listed, AfterValidator(_black_and_white)]


class DatasetSettings(Section):
    name: Annotated[DatasetName, one_of(DatasetName)] = key(
        ..., "digits, cifar10, cifar100, mnist, fashion_mnist, svhn, or custom for your own images"
    )
    path: FilePath | None = key(None, "the dataset's folder or file; without it, a standard dataset is downloaded")
    resolution: Literal[8, 16, 32, 64, 128] = key(32, "the images' side: 8, 16, 32, 64 or 128 pixels; 8 for digits")
    channels: Literal[1, 3] | None = key(None, "1 for grey or 3 for colour; by default 1 if every image is grey")
    condition: Annotated[ConditionName, one_of(ConditionName)] = key(
        "class", "what the GAN is conditioned on: class, attributes, values, embedding or low_resolution"
    )
    derive: Annotated[Derivation, one_of(Derivation)] | None = key(
        None,
        "an artificial condition: edits (attributes for random alterations), rotation (a random angle), "
        "random_features (random sums of the pixels) or one_hot (the class as an embedding)",
    )
    factor: Literal[2, 4, 8] | None = key(None, "for low_resolution, how much smaller the condition is; 4 by default")
    classes: Annotated[int | list[str] | None, BeforeValidator(_classes)] = key(
        None,
        "use only these classes: a list of names, or a number for the first so many; 0 for low_resolution without any",
    )
    train: Names | None = key(
        None, "the training images: folders inside `path`, where CLASS may mark the class's name; or an .npz's array"
    )
    test: Names | None = key(None, "the held-out images, given like `train`; by default a fifth of each class")
    labels: Names | None = key(None, "one or more tables of file names and labels, from `path`; or an .npz's arrays")
    columns: Names | None = key(None, "the names of all the table's columns, if its header or its spaces are ambiguous")
    file_column: Line | None = key(None, "the table's column of file names, by its name or its number from 1")
    label_column: Annotated[Line | Names | None, BeforeValidator(_one_or_several)] = key(
        None, "the table's column of labels, by name or number; for a vector condition, a list or a pattern such as e*"
    )
    value_range: ValueRange | None = key(None, "the stored values of black and white, such as [0, 4095]")
    extra_band: Annotated[ExtraBand, one_of(ExtraBand)] | None = key(
        None, "what a fourth channel means: `opacity` lays the image on white, and `ignore` drops the channel"
    )
    order: Literal["content", "source"] = key(
        "content", "content sorts the images by their pixels, so that their order does not matter; source keeps it"
    )
    symmetric: bool | None = key(
        None, "whether a mirrored image keeps its condition; by default not for attributes, values or an embedding"
    )
    store_images: bool = key(False, "let real images of a custom dataset into the results folder and its figures")
    title: Line | None = key(None, "the dataset's name in reports")

    @model_validator(mode="before")
    @classmethod
    def _defaults_that_follow(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        defaults: dict[str, Any] = {"resolution": 8} if str(value.get("name")).lower() == "digits" else {}
        with suppress(ValueError):  # the field reports an unknown name
            defaults["condition"] = DERIVED_KINDS[choose(value.get("derive"), DERIVED_KINDS)]
        return defaults | value

    @property
    def label_columns(self) -> list[str]:
        return listed(self.label_column or [])

    @property
    def reads_vectors(self) -> bool:
        """Whether the source holds a vector for each image, instead of a class."""
        return self.condition in DERIVED_KINDS.values() and not self.derive

    @property
    def shows_images(self) -> bool:
        """Whether real images may be stored in the results folder. Those of a standard dataset are public."""
        return self.store_images or self.name != "custom"

    @property
    def keeps_condition_when_mirrored(self) -> bool:
        return self.condition not in DERIVED_KINDS.values() if self.symmetric is None else self.symmetric

    @property
    def low_resolution_side(self) -> int:
        return self.resolution // (self.factor or 4)

    @model_validator(mode="after")
    def _keys_suit_condition(self) -> Self:
        if self.derive and (kind := DERIVED_KINDS[self.derive]) != self.condition:
            raise ValueError(f"derive: {self.derive} makes {kind}; set dataset.condition to that")
        if self.reads_vectors and self.name != "custom":
            ways = " or ".join(name for name, kind in DERIVED_KINDS.items() if kind == self.condition)
            raise ValueError(f"{self.name} has only classes; for {self.condition}, set dataset.derive to {ways}")
        if self.reads_vectors and self.classes:
            raise ValueError(f"{self.condition} have no classes to choose from; remove dataset.classes")
        if len(self.label_columns) > 1 and not self.reads_vectors:
            raise ValueError(f"label_column names several columns, but a class is in one; {OTHER_KINDS}")
        if (self.factor or self.classes == 0) and self.condition != "low_resolution":
            given = "factor" if self.factor else "classes: 0"
            raise ValueError(f"{given} is for dataset.condition: low_resolution; set that, or remove it")
        if self.low_resolution_side < 2:
            raise ValueError(f"factor: {self.factor} leaves a single pixel; lower it")
        return self

    @model_validator(mode="after")
    def _keys_suit_name(self) -> Self:
        if self.name == "custom" and not self.path:
            raise ValueError("custom needs dataset.path: a folder of images, an archive, an .npz or a Parquet file")
        if self.name == "digits" and self.path:
            raise ValueError("digits has no path; for your own images set dataset.name to custom")
        for name in READING_KEYS:
            if self.name != "custom" and getattr(self, name) is not None:
                raise ValueError(f"{name} is for your own images; remove it, or set dataset.name to custom")
        return self
