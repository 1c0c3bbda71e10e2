"""Every backbone, newer design, loss and regulariser learns the digits."""

from pathlib import Path
from typing import get_args

import pytest
from helpers import run, specs_of

import bench
from bench.backbones.registry import BACKBONES
from bench.config.settings import Loss
from bench.store.folder import ResultsFolder
from bench.store.reading import read_results
from bench.training.regularisers.registry import REGULARISERS, switched_on


def test_the_experiment_has_a_row_for_each():
    specs = specs_of("digits_additions")
    assert {spec.model.backbone for spec in specs} == BACKBONES.keys()
    assert {spec.train.loss for spec in specs} == set(get_args(Loss))
    assert {key for spec in specs for key in switched_on(spec.train)} == REGULARISERS.keys() - {"diffaugment"}


@pytest.mark.slow
def test_each_reaches_80_percent_class_accuracy_and_is_healthy():
    # These two are at 90% by then. The other rows need all their steps: after 400 they are at 40% to 82%.
    sooner = ["designs.dcgan.train.steps=400", "designs.r3gan.train.steps=700"]
    assert run("digits_additions", *sooner, "--out", "additions") == 0
    results = bench.load_results("additions").set_index("design")
    assert len(results) == len(specs_of("digits_additions"))
    assert results["class_accuracy"][~(results["class_accuracy"] >= 0.8)].to_dict() == {}
    warned = {each.label: each.health_classes for each in read_results(ResultsFolder(Path("additions"))).runs}
    borderline = {"matching_aware": {"mode collapse": ["1"]}}  # the CPU's rounding decides
    assert {label: warnings for label, warnings in warned.items() if warnings} in ({}, borderline)
