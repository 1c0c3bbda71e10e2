"""A search's points, and how its trials are reported."""

import itertools
import math
from pathlib import Path

import pytest
from helpers import TINY, command, refusal, run, tiny_experiment
from hypothesis import given
from hypothesis import strategies as st
from made_up import csv_rows, report, search_results

from bench.analysis.statistics import expected_best
from bench.common.errors import BadInput
from bench.config.load import load_runs
from bench.store.migrations import migrate_experiment

RATES = {"train.generator_lr": {"log": [1e-4, 1e-2]}, "train.discriminator_lr": {"log": [1e-4, 1e-2]}}
NAMED_LIKE_KEYS = """
from discriminators import Discriminator

class Mine(Discriminator):
    def __init__(self, trunk, num_classes, *, search: int | dict = 0, label: float = 1.0, gain: float = 1.0):
        super().__init__(trunk, num_classes)
"""


def trials(search, designs=("projection",), *overrides):
    experiment = TINY | {"designs": list(designs), "baseline": None, "seeds": [0], "search": search}
    found = {}
    for spec in load_runs(experiment, overrides):
        found.setdefault(spec.label, []).append(spec.swept)
    return found


def test_designs_share_their_points_whatever_they_add_or_fix():
    own = {"name": "acgan", "search": {"class_weight": {"uniform": [0.1, 1]}}}
    fixed = {"name": "input_concat", "train": {"discriminator_lr": 1e-3}}
    found = trials({"trials": 9, **RATES}, ["projection", own, fixed])
    assert [{key: trial[key] for key in RATES} for trial in found["acgan"]] == found["projection"]
    assert found["input_concat"] == [{"train.generator_lr": t["train.generator_lr"]} for t in found["projection"]]
    assert len({trial["class_weight"] for trial in found["acgan"]}) == 9


def test_the_points_do_not_depend_on_the_order_of_keys_the_number_of_trials_or_scipys_release():
    few = trials({"trials": 3, **RATES})["projection"]
    assert trials({**dict(reversed(RATES.items())), "trials": 21})["projection"][:3] == few
    assert [tuple(trial.values()) for trial in few] == [(0.00503, 0.00729), (0.00017, 0.000245), (0.000609, 0.00101)]


def test_sixteen_trials_fall_in_sixteen_equal_parts_of_a_range():
    search = {"trials": 16, "train.lr": {"log": [1e-16, 1]}, "train.ema": {"uniform": [0.99, 0.9916]}}
    found = trials(search | {"train.d_steps": {"uniform": [1, 4]}, "train.flips": [True, False]})["projection"]
    assert sorted(math.floor(math.log10(trial["train.lr"])) for trial in found) == list(range(-16, 0))
    assert sorted(trial["train.ema"] for trial in found) == pytest.approx(
        [0.99005 + 0.0001 * part for part in range(16)], abs=0.000051
    )
    assert sorted(trial["train.d_steps"] for trial in found) == sorted([1, 2, 3, 4] * 4)
    assert sum(trial["train.flips"] for trial in found) == 8


def test_a_setting_that_comes_up_again_is_run_once():
    assert len(trials({"trials": 8, "train.d_steps": [1, 2]})["projection"]) == 2


def test_more_trials_keep_the_folder_and_a_fixed_key_is_no_longer_searched():
    file = tiny_experiment(search={"trials": 2, **RATES})
    assert load_runs(file, ["search.trials=5"])[0].scenario.experiment_folder.path == Path("results/tiny")
    fixed = load_runs(file, ["train.generator_lr=0.5"])
    assert {(spec.train.generator_lr, *spec.swept) for spec in fixed} == {(0.5, "train.discriminator_lr")}
    assert fixed[0].scenario.folder.path != Path("results/tiny")


@pytest.mark.parametrize("value", [3, 0, {"depth": 2}])
def test_a_designs_own_option_called_search_goes_under_options(value):
    Path("mine.py").write_text(NAMED_LIKE_KEYS)
    plain = TINY | {"designs": [{"name": "mine.py:Mine", "search": value}], "baseline": None}
    with pytest.raises(BadInput, match="goes under `options`"):
        load_runs(plain)
    assert [spec.options["search"] for spec in load_runs(migrate_experiment(plain), ["seeds=0"])] == [value]
    both = {"name": "mine.py:Mine", "options": {"search": value}, "search": {"gain": [1, 2]}}
    assert sorted(trial["gain"] for trial in trials({"trials": 2}, [both])["Mine"]) == [1, 2]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"search": RATES}, "search.trials: should be the number"),
        ({"search": {"trials": 10**9, **RATES}}, "search.trials: should be less than or equal to 10000"),
        ({"search": {"trials": 9000, **RATES}}, "36,000 runs"),
        ({"search": {"trials": 2, "lr": [1, 2]}}, "did you mean train.lr?"),
        ({"search": {"trials": 2, "train": {"lr": [1, 2]}}}, "should be a dotted train or model key"),
        ({"search": {"trials": 2, "train.lr": {"log": [0, 1]}}}, "both above 0"),
        ({"search": {"trials": 2, "train.lr": {"uniform": [2, 1]}}}, "then a greater one"),
        ({"search": {"trials": 1, "train.ema": {"uniform": [0, 1]}}}, "train.ema: should be less than 1"),
        ({"search": {"trials": 2, "train.lr": [1, 2]}, "sweep": {"train.lr": [1]}}, "in the sweep too"),
        (
            {"designs": [{"name": "projection", "search": {"trials": 3}}], "search": {"trials": 2}},
            "every design gets the same; set search.trials",
        ),
        ({"tuning": {"seeds": [1]}}, "seed 1 chose these settings"),
    ],
)
def test_a_bad_search_is_refused_by_name(changes, message, capsys):
    assert message in refusal(capsys, run(tiny_experiment(**changes)))


@given(st.lists(st.floats(-100, 100), min_size=1, max_size=4))
def test_the_expected_best_is_the_mean_over_every_way_to_draw(costs):
    draws = [list(itertools.product(costs, repeat=count)) for count in range(1, len(costs) + 1)]
    assert expected_best(costs) == pytest.approx([sum(map(min, ways)) / len(ways) for ways in draws], abs=1e-9)


def test_dozens_of_trials_give_a_row_for_each_design_and_no_verdict():
    rates = [round(10 ** (-4 + step / 15), 6) for step in range(31)]
    scores = {
        "base": {rate: [50 + abs(step - 15), 51 + abs(step - 15)] for step, rate in enumerate(rates)},
        "eager": {rate: [40 - step, 41.01 - step] for step, rate in enumerate(rates)},
    }
    scores["eager"][rates[-1]] = [1, "diverged"]
    text = report(search_results("search", scores, (1e-4, 1e-2)))
    main, _, rest = text.partition("\n\n")
    assert len(main.splitlines()) == 5 and "| 50.5 ± 6.4 |" in main and "| 11.5 ± 6.4 |" in main
    assert "†" not in text and "**" not in text and "better than" not in text and "these are tuning runs" in rest
    assert "best trial of eager is at the edge" in rest and "best trial of base" not in rest
    assert (
        "cannot be ranked first: 1 trial of eager" in rest
        and rest.partition("### All tuning trials")[2].count("\n| eager | ") == 31
    )
    assert [row["verdict"] for row in csv_rows()[:-1]] == ["tuning"] * 62


@pytest.mark.slow
def test_a_search_gets_its_figures():
    search_results("search", {"base": {0.001: [5], 0.002: ["diverged"], 0.004: [9]}}, (1e-4, 1e-2))
    assert command("report", "search", "--metrics", "intra_fid") == 0
    drawn = {file.stem for file in Path("search/report/figures").glob("*.pdf")}
    assert {"expected-best", "trials"} <= drawn and "sensitivity" not in drawn
