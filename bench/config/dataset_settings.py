"""The settings under `dataset` in an experiment file."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from bench.config.schema import Line, Listed, Number, Section, key, one_of

DatasetName = Literal["digits", "cifar10", "cifar100", "mnist", "fashion_mnist", "svhn", "custom"]
ExtraBand = Literal["opacity", "ignore"]
# These keys say how to read a custom dataset's files, and do not apply to a standard dataset.
READING_KEYS = ("train", "test", "labels", "file_column", "label_column", "value_range", "extra_band")


def _classes(value: Any) -> Any:
    several = len(value) if isinstance(value, list | tuple) else value
    if value is not None and (type(several) is not int or several < 2):
        raise ValueError(f"should be two or more names, as in [cat, dog], or a number from 2 up, not {value!r:.60}")
    return value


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
    path: str | None = key(None, "where its files lie; without it, a standard dataset is downloaded")
    resolution: Literal[8, 16, 32, 64, 128] = key(32, "8, 16, 32, 64 or 128 pixels; 8 by default for digits")
    channels: Literal[1, 3] | None = key(None, "1 or 3; by default 1 if every image is grey")
    classes: Annotated[int | list[str] | None, BeforeValidator(_classes)] = key(
        None, "use only these classes: a list of names, or a number for the first so many"
    )
    train: Names | None = key(
        None, "the training images: folders inside `path`, where CLASS may mark the class's name; or an .npz's array"
    )
    test: Names | None = key(None, "the held-out images, likewise; without any, a fifth of each class is held out")
    labels: Names | None = key(None, "one or more tables of file names and labels, from `path`; or an .npz's arrays")
    file_column: Line | None = key(None, "the table's column of file names, by its name or its number from 1")
    label_column: Line | None = key(None, "its column of labels, likewise")
    value_range: ValueRange | None = key(None, "the stored values of black and white, such as [0, 4095]")
    extra_band: Annotated[ExtraBand, one_of(ExtraBand)] | None = key(
        None, "a band after the colours: `opacity` lays the image on white, and `ignore` drops it"
    )
    title: Line | None = key(None, "the dataset's name in reports")

    @model_validator(mode="before")
    @classmethod
    def _native_resolution(cls, value: Any) -> Any:
        digits = isinstance(value, dict) and str(value.get("name")).lower() == "digits"
        return {"resolution": 8, **value} if digits else value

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
