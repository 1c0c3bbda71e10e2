"""Whether there are enough images, with the right conditions, for the metrics that regress or pool them."""

import numpy as np
import torch
from torch import Tensor

from bench.common.errors import BadInput
from bench.conditions.contract import FITTED_IMAGES, Kind
from bench.config.settings import EvalSettings
from bench.data.dataset import Dataset, balanced_subset
from bench.metrics.frechet import IMAGES_PER_REGRESSOR, RANK_TOLERANCE

CHANCE = 3  # times what the dataset's own conditions give
NEGLIGIBLE_LEVERAGE, NEGLIGIBLE_SHIFT = 0.01, 0.1


def supported_regressors(kind: Kind, dataset: Dataset, settings: EvalSettings) -> int:
    """How many of its regressors CFID can use. With more, the regression would fit the images' noise."""
    reals = settings.real_samples or len(dataset.split(settings.reference))
    images = min(reals, kind.distinct_for_evaluation(dataset, settings.samples))
    return min(kind.regressor_count, max(1, images // IMAGES_PER_REGRESSOR))


def require_support(kind: Kind, dataset: Dataset, settings: EvalSettings) -> None:
    """Only principal components can be left out; without any other regressor, CFID would miss a part of y."""
    is_short = supported_regressors(kind, dataset, settings) < kind.regressor_count
    if "cfid" in settings.metrics and is_short and not kind.ranked_regressors:
        raise BadInput(
            f"eval.metrics: with these {kind.name}, cfid needs {IMAGES_PER_REGRESSOR * kind.regressor_count:,} samples "
            "and as many real images; use more of them, fewer columns, or eval.metrics=[fid,condition_error]"
        )


def require_coverage(
    conditions: Tensor, kind: Kind, dataset: Dataset, settings: EvalSettings, metrics: list[str], source: object
) -> None:
    """Refuse samples whose conditions are too unlike the real ones for `metrics`, which compare the two sets."""
    split = dataset.split(settings.reference)
    real = kind.of(split, balanced_subset(np.zeros(len(split), int), FITTED_IMAGES))
    regressors, most = kind.regressors(real), supported_regressors(kind, dataset, settings)
    real_y = regressors(real)[:, :most]
    variances, axes = torch.linalg.eigh(torch.atleast_2d(real_y.T.cov()))
    varying = variances > RANK_TOLERANCE * variances.max()

    def mismatch(of: Tensor) -> tuple[float, float]:
        """With z the regressors, whitened on the real images: the mean leverage of a real condition in the samples'
        regression, tr (ZᵀZ + I)⁻¹; and ‖mean z‖², which is a χ² divergence from the real conditions.
        """
        z = (regressors(of)[:, :most] - real_y.mean(0)) @ axes[:, varying] / variances[varying].sqrt()
        design = torch.cat([z.new_ones(len(z), 1), z], dim=1)
        return float((1 / (torch.linalg.eigvalsh(design.T @ design) + 1)).sum()), float(z.mean(0).square().sum())

    leverage, shift = mismatch(conditions)
    usual_leverage, usual_shift = mismatch(kind.for_evaluation(dataset, len(conditions))[0])
    usual_shift = max(usual_shift, most / len(conditions) + most / len(real))
    if metrics and leverage > CHANCE * usual_leverage + NEGLIGIBLE_LEVERAGE:
        problem, refused = "cover only a part of the dataset's range", metrics
    elif shift > CHANCE * usual_shift + NEGLIGIBLE_SHIFT and (refused := [each for each in metrics if each != "cfid"]):
        problem = "are spread over their range differently from the dataset's"
    else:
        return
    raise BadInput(
        f"{source}: its conditions {problem}{_example(kind.names, conditions, real)}, which would count against the "
        f"images in {', '.join(refused)}. Check the units, generate images for the conditions that "
        "bench.sample --count writes, or leave these metrics out of eval.metrics"
    )


def _example(names: list[str], given: Tensor, real: Tensor) -> str:
    """The column whose mean and deviation differ most."""
    if not names:
        return ""
    gaps = (given.mean(0) - real.mean(0)).hypot(given.std(0) - real.std(0)) / real.std(0)
    column = int(gaps.nan_to_num(0).argmax())
    here, there = (f"{y.min():.4g} to {y.max():.4g}, mean {y.mean():.4g}" for y in (given[:, column], real[:, column]))
    return f" ({names[column]}: {here}; in the dataset {there})"
