"""The three kinds of vector: attributes, values and an embedding."""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from bench.common.errors import BadInput, nearest
from bench.common.progress import console
from bench.conditions.contract import REGRESSORS, ConditionKind, Facts, Logits, class_loss, first_tiles, shown_rows
from bench.config.settings import TrainSettings
from bench.data.classes import natural_order
from bench.data.dataset import Dataset, Split, balanced_subset
from bench.data.images import GRID_CLASSES, GRID_COLUMNS
from bench.data.source import Vectors, few
from discriminators.condition import PREDICTION_LOSSES

MOST_COSINES = 8  # for one value
MOST_SWEPT = 3
MARGIN, STRAY_SHARE = 0.1, 0.01  # held-out values may lie this far beyond the training range, and this many further
OTHER_UNITS = 30  # a ratio of two scales, or a distance between two centres, that no change of population explains
SEARCHED_IMAGES = 20_000  # for the real images that are nearest to a picture's conditions


class Vector(ConditionKind):
    """The networks see (y − centre) / scale, and the evaluation classifier also learns to predict that."""

    @classmethod
    def refusal(cls, train: TrainSettings) -> str | None:
        if train.imbalance > 1:
            return f"imbalance: it needs classes, not {cls.name}; remove it"
        return super().refusal(train)

    def continuing(self, source: ConditionKind) -> Mapping[str, Any]:
        """The source's scaling stays, or the networks would take each value for another."""
        if "scale" not in self.facts:
            return self.dataset
        ratios = torch.tensor(self.facts["scale"]) / torch.tensor(source.facts["scale"])
        if max(ratios.max(), 1 / ratios.min(), source.encode(self._typical()).abs().max()) > OTHER_UNITS:
            raise BadInput(
                f"train.init: the source was trained on {few(self.names)} of another magnitude; give the dataset the "
                "source's units, or other names for its columns, so that the layers that read them start afresh"
            )
        least, most = np.stack([self.facts["range"], source.facts.get("range", self.facts["range"])], axis=1)
        kept = {"centre": source.facts["centre"], "scale": source.facts["scale"]}
        both = {"typical": self.facts["centre"], "range": [least.min(0).tolist(), most.max(0).tolist()]}
        return {**self.dataset, "condition": self.facts | kept | both}

    def of(self, split: Split, rows: np.ndarray) -> Tensor:
        assert split.vectors is not None
        return torch.from_numpy(split.vectors[rows])

    def encode(self, conditions: Tensor) -> Tensor:
        y = conditions.float()
        return (y - y.new_tensor(self.facts.get("centre", 0))) / y.new_tensor(self.facts.get("scale", 1))

    def for_training(self, split: Split, labels: np.ndarray, rows: np.ndarray) -> Tensor:
        return self.encode(self.of(split, rows))

    def for_evaluation(self, dataset: Dataset, count: int) -> tuple[Tensor, Tensor]:
        """The training images' conditions, in a fixed random order, and repeated if there are too few."""
        rows = np.resize(np.random.RandomState(0).permutation(len(dataset.train)), count)
        return self.of(dataset.train, rows), torch.zeros(count, dtype=torch.long)

    @property
    def outputs(self) -> int:
        """y, and then the classes of a dataset from which y was derived, since they make for richer features."""
        return self.condition + self.facts.get("source_classes", 0)

    def augmented(self, images: Tensor, uniform: Tensor) -> Tensor:
        return images  # y may depend on anything

    def predictor_loss(self, logits: Logits, images: Tensor, split: Split, rows: np.ndarray) -> Tensor:
        outputs, y = logits(images), self.encode(self.of(split, rows)).to(images.device)
        loss = self._loss(self.predicted(outputs), y)
        if split.source_labels is None:
            return loss
        return loss + class_loss(outputs[:, self.condition :], split.source_labels[rows])

    def _loss(self, predicted: Tensor, y: Tensor) -> Tensor:
        return PREDICTION_LOSSES[self.name](predicted, y)

    def predicted(self, outputs: Tensor) -> Tensor:
        return outputs[:, : self.condition]

    def quality(self, predicted: Tensor, split: Split) -> Facts:
        return self.diagnostics(predicted.cpu(), self.of(split, np.arange(len(split))))

    def diagnostics(self, predicted: Tensor, conditions: Tensor) -> Facts:
        shuffled = conditions[np.random.RandomState(0).permutation(len(conditions))]
        return {"condition_error": self.error(predicted, conditions), "chance_error": self.error(predicted, shuffled)}

    def real_tiles(self, dataset: Dataset) -> np.ndarray:
        """The training images whose conditions are nearest to each case."""
        rows = balanced_subset(dataset.train.labels, SEARCHED_IMAGES)
        cases = torch.stack(list(self.cases(lambda: dataset).values()))
        distances = torch.cdist(self.encode(cases), self.encode(self.of(dataset.train, rows)))
        return first_tiles(dataset.train.images, list(rows[distances.argsort(stable=True)[:, :GRID_COLUMNS]]))

    def parse(self, word: str) -> Tensor:
        """An .npy file with a row for each condition, or NAME=VALUE,… where the other names keep typical values."""
        if word.endswith(".npy"):
            rows = [{self.name: row} for row in np.atleast_1d(load_array(Path(word)))]
        else:
            pairs = [pair.rpartition("=")[::2] for pair in word.split(",")]
            if unknown := [name for name, _ in pairs if name not in self.names]:
                raise BadInput(f"{word}: should be an .npy file or NAME=VALUE; {nearest(unknown[0], self.names[:40])}")
            if len(dict(pairs)) < len(pairs):
                raise BadInput(f"{word}: it gives a name twice; separate two conditions by a space")
            rows = [dict(zip(self.names, self._typical().tolist(), strict=True)) | dict(pairs)]
        vectors = Vectors()
        for number, row in enumerate(rows):
            vectors.add(number, row, word)
        return self.read(vectors, list(vectors.rows), word)

    def read(self, vectors: Vectors, numbers: list[int], source: object) -> Tensor:
        """The conditions that a user gives for some images."""
        matrix = np.stack([vectors.rows[number] for number in numbers])
        matrix = vectors.as_kind(matrix, self.name, lambda row: f"row {row} of {source}")
        conditions = torch.from_numpy(matrix[:, self._columns(vectors.names, source)])
        if far := self.outside(conditions, MARGIN, STRAY_SHARE):
            raise BadInput(f"{source}: {far}; give it in the dataset's units, or extrapolate with bench.load_generator")
        if near := self.outside(conditions, MARGIN / 10):
            console.print(f"note: {source}: {near}")
        return conditions

    def _columns(self, given: list[str], source: object) -> list[int]:
        """Where each of the dataset's columns is among the given ones. Only columns without names go by position."""
        found = _positions(self.names, given)
        absent = [name for name in self.names if name not in found]
        is_named = not (self._are_unnamed(given) or self._are_unnamed(self.names))
        if not absent and (is_named or len(given) == len(self.names)):
            return [found[name] for name in self.names]
        if is_named:
            raise BadInput(
                f"{source}: its columns are {few(given, 8)}, and no single one is the dataset's {few(absent, 8)}; "
                "give them the dataset's names"
            )
        if len(given) != len(self.names):
            raise BadInput(f"{source}: a condition has {len(self.names)} numbers, not {len(given)}")
        if len(given) > 1 and not self._are_unnamed(self.names):
            console.print(f"note: {source}: its columns have no names, and are taken as {few(self.names, 8)}")
        theirs, ours = (natural_order(each) if self._are_unnamed(each) else each for each in (given, self.names))
        partner = dict(zip(ours, theirs, strict=True))
        return [given.index(partner[name]) for name in self.names]

    def _are_unnamed(self, names: list[str]) -> bool:
        """Whether they only number the columns of one array, as y[0], y[1], … do."""
        stems = {re.sub(r"\[\d+\]$|^\d+$", "[]", name) for name in names}
        return names == [self.name] or (len(stems) == 1 and stems.pop().endswith("[]"))

    def _typical(self) -> Tensor:
        return torch.tensor(self.facts.get("typical") or self.facts["centre"])


class Attributes(Vector):
    name = "attributes"
    caption = "The first column has each attribute's commoner value, and each other column switches one attribute."

    @classmethod
    def fitted(cls, train: Split) -> Facts:
        return {"typical": _stored(np.mean(np.asarray(train.vectors), axis=0) > 0.5)}

    def _loss(self, predicted: Tensor, y: Tensor) -> Tensor:
        return super()._loss(predicted, y) / math.sqrt(self.condition)  # keeps the gradient's size with many

    def error(self, predicted: Tensor, conditions: Tensor) -> float:
        """The share of the attributes that are predicted wrongly."""
        return int(((predicted > 0) != (conditions > 0)).sum()) / conditions.numel()

    def regressors(self, real: Tensor) -> Callable[[Tensor], Tensor]:
        return Tensor.double

    def cases(self, dataset: Callable[[], Dataset]) -> dict[str, Tensor]:
        typical = self._typical()
        switched = (typical - torch.eye(self.condition)).abs()
        cases = {f"{'−' if has else '+'} {name}": y for name, has, y in zip(self.names, typical, switched, strict=True)}
        return dict([("typical", typical), *cases.items()][:GRID_CLASSES])


class Values(Vector):
    name = "values"
    caption = "The columns sweep a value from its 1st to its 99th percentile, while any others stay at their means."

    @classmethod
    def fitted(cls, train: Split) -> Facts:
        values = np.asarray(train.vectors, np.float64)
        low, high = np.quantile(values, [0.01, 0.99], axis=0)
        rare = low == high  # a value that is nearly always the same
        low, high = np.where(rare, values.min(0), low), np.where(rare, values.max(0), high)
        facts = {"centre": values.mean(0), "scale": values.std(0), "low": low, "high": high}
        return {name: _stored(each) for name, each in facts.items()} | _range(values)

    def outside(self, conditions: Tensor, margin: float = 0, share: float = 0) -> str | None:
        ranges = zip(self.names, conditions.T.float(), *self.facts.get("range", ([], [])), strict=False)
        for name, column, least, most in ranges:
            slack = margin * (most - least)
            if ((column < least - slack) | (column > most + slack)).double().mean() > share:
                return f"{name} is {_span(column)}, outside the training range of {least:.4g} to {most:.4g}"
        return None

    def _loss(self, predicted: Tensor, y: Tensor) -> Tensor:
        return F.l1_loss(predicted, y)  # at the evaluation classifier's learning rate, a squared error diverges

    def error(self, predicted: Tensor, conditions: Tensor) -> float:
        """The mean absolute error, in standard deviations of each value."""
        return float((predicted - self.encode(conditions)).abs().double().mean())

    @property
    def regressor_count(self) -> int:
        return self.condition * min(MOST_COSINES, max(2, REGRESSORS // self.condition))

    def regressors(self, real: Tensor) -> Callable[[Tensor], Tensor]:
        """CFID sees only linear dependence, so each value u, scaled to [0, 1], becomes cos πu, cos 2πu, …"""
        count = self.regressor_count // self.condition
        low, high = (real.new_tensor(self.facts[end], dtype=torch.float64) for end in ("low", "high"))
        frequencies = math.pi * torch.arange(1, count + 1, device=real.device)
        return lambda y: (((y - low) / (high - low)).clamp(0, 1)[:, :, None] * frequencies).cos().flatten(1)

    def cases(self, dataset: Callable[[], Dataset]) -> dict[str, Tensor]:
        cases, swept = {}, self.names[:MOST_SWEPT]
        for index, name in enumerate(swept):
            for value in np.linspace(self.facts["low"][index], self.facts["high"][index], GRID_CLASSES // len(swept)):
                y = cases[f"{name} {value:.4g}"] = self._typical()
                y[index] = value
        return cases


class Embedding(Vector):
    name = "embedding"
    caption = (
        "Each column has the embedding of the held-out image at its top. "
        "The real images are the training images with the nearest embeddings."
    )
    ranked_regressors = True

    @classmethod
    def fitted(cls, train: Split) -> Facts:
        """One scale for all dimensions keeps the embedding's geometry, and makes its mean squared length 1."""
        vectors = np.asarray(train.vectors)
        [scale] = _stored(np.sqrt(vectors.var(0, np.float64).sum(keepdims=True)))
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        return {"centre": _stored(vectors.mean(0, np.float64)), "scale": scale} | _range(lengths)

    def outside(self, conditions: Tensor, margin: float = 0, share: float = 0) -> str | None:
        """An embedding's range is that of its length, in which a factor of two tells of another normalisation."""
        ([least], [most]), lengths = self.facts.get("range", ([0], [math.inf])), conditions.float().norm(dim=1)
        if ((lengths < least / 2) | (lengths > 2 * most)).double().mean() > share:
            return (
                f"the embedding's length is {_span(lengths)}, outside the training range of {least:.4g} to {most:.4g}"
            )
        return None

    def _are_unnamed(self, names: list[str]) -> bool:
        """Any one series, such as e0, e1, …, only numbers an embedding's dimensions."""
        return super()._are_unnamed([re.sub(r"\d+$", "[0]", name) for name in names])

    @property
    def regressor_count(self) -> int:
        return min(REGRESSORS, int(self.condition))

    def error(self, predicted: Tensor, conditions: Tensor) -> float:
        """The mean cosine distance, which is 1 by chance."""
        return float(self._loss(predicted.double(), self.encode(conditions).double()))

    def with_context(self, tiles: np.ndarray, dataset: Callable[[], Dataset]) -> np.ndarray:
        return np.concatenate([dataset().test.images[shown_rows(dataset()), None], tiles], axis=1)

    def real_tiles(self, dataset: Dataset) -> np.ndarray:
        return self.with_context(super().real_tiles(dataset), lambda: dataset)


def _stored(numbers: np.ndarray) -> list[float]:
    return [float(f"{number:.9g}") for number in numbers.astype(float)]


def _range(columns: np.ndarray) -> Facts:
    return {"range": [_stored(columns.min(0)), _stored(columns.max(0))]}


def _span(numbers: Tensor) -> str:
    return " to ".join(dict.fromkeys(f"{end:.4g}" for end in numbers.aminmax()))


def _positions(wanted: list[str], names: list[str]) -> dict[str, int]:
    """The column of each wanted name that has one to itself. Case and separators count only if they tell two apart."""
    spellings = Counter(map(_plain, names))
    exact = {name: index for index, name in enumerate(names)}
    alike = {_plain(name): index for index, name in enumerate(names) if spellings[_plain(name)] == 1}
    found = {name: exact.get(name, alike.get(_plain(name))) for name in wanted}
    claims = Counter(found.values())
    return {name: index for name, index in found.items() if index is not None and claims[index] == 1}


def _plain(name: str) -> str:
    return re.sub(r"(?<=\w)[\s_-]+(?=[^\W\d])", "", name.strip().casefold())


def load_array(path: Path, name: str = "") -> np.ndarray:
    """An .npy file's numbers, or with `name` those of an .npz file's array."""
    try:
        return np.asarray(np.load(path)[name] if name else np.load(path), np.float32)
    except (OSError, ValueError, EOFError, KeyError, IndexError, BadZipFile) as error:
        what = f"an .npz file with the array {name}" if name else "an .npy file of numbers"
        raise BadInput(f"{path}: not {what} ({error})") from None
