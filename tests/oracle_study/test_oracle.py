from pathlib import Path

import numpy as np
import pytest
import scipy.stats
import torch
from helpers import command, documented_design

from bench.config.load import named_designs
from bench.oracle_study import log_ratio, overlap


def test_the_optimum_is_the_log_ratio_of_the_densities():
    problem, points, labels = log_ratio.MixturePair.drawn(4, seed=0), torch.randn(8, 2), torch.arange(8) % 4
    real, fake = (
        [scipy.stats.norm(m.means[y], m.scales[y]).logpdf(x).sum() for x, y in zip(points, labels, strict=True)]
        for m in problem
    )
    assert problem.optimum(points, labels).tolist() == pytest.approx(np.subtract(real, fake), abs=1e-4)


def test_the_distance_of_a_shifted_class_is_its_shift():
    assert overlap.distance(3.5 + 2 * torch.randn(50_000), 3, 2) == pytest.approx(0.5, abs=0.03)


@pytest.mark.slow
def test_projection_explains_the_optimum_and_the_control_does_not():
    specs = named_designs(["projection", "unconditional"])
    projection, control = (log_ratio.fit(spec, 10, 0, log_ratio.STEPS, with_maps=False) for spec in specs)
    assert projection["r2"] > 0.95 and not projection["ignores_label"]
    assert control["r2"] < 0.3 and control["ignores_label"]


@pytest.mark.slow
def test_the_command_reports_on_a_users_design():
    designs = [f"{documented_design()}:Cosine", "acgan"]
    assert command("oracle", "--designs", *designs, "--seeds", 2, "--steps", 5) == 0
    text = Path("results/oracle/report/table.md").read_text()
    assert "| Cosine |" in text and "does not enter the logit of acgan, so" in text
    assert len(list(Path("results/oracle/report/figures").iterdir())) == 6


@pytest.mark.slow
@pytest.mark.parametrize("name", ["multi_output", "mapped_projection"])
def test_the_relatives_of_projection_explain_the_optimum_too(name):
    [spec] = named_designs([name])
    assert log_ratio.fit(spec, 10, 0, log_ratio.STEPS, with_maps=False)["r2"] > 0.9
