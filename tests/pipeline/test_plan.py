"""The planner as a pure function. No run is trained here, and no folder is read or written."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
from helpers import ROOT, TINY
from hypothesis import given
from hypothesis import strategies as st

from bench.common.errors import BadInput
from bench.config.load import load_runs
from bench.config.runs import Space
from bench.pipeline.plan import Action, Request, make_plan
from bench.pipeline.resolve import with_recipes
from bench.store.folder import ResultsFolder
from bench.store.reading import Results, StoredRun
from bench.store.run_folder import RunRecord

PROTOCOL = {"id": "protocol"}
SCORES = {"fid": 1.0, "intra_fid": 2.0, "class_accuracy": 0.5, "protocol": PROTOCOL}


@cache
def wanted(*overrides, folder="results"):
    """Runs of 6 steps, by default one."""
    runs = with_recipes(load_runs(TINY, ["designs=[projection]", "seeds=[0]", *overrides], Path(folder)))
    space = Space(key="key", eval=runs[0].scenario.settings.eval, metrics=runs[0].scenario.metrics)
    inputs = {"data": Path("fingerprint"), "spaces": [space]}
    return [run.but(scenario=run.scenario.model_copy(update=inputs)) for run in runs]


def stored(run, status="finished", step=6, *, scored=True, weights=True, checkpoint=True, data="fingerprint"):
    record = RunRecord(run.label, run.variant, run.seed, run.settings(), run.swept, {"fingerprint": data}, status, step)
    scores = [SCORES | {"step": step}] if scored and step else []
    files = {"weights": [step] if weights and step else [], "checkpoints": [step] if checkpoint and step else []}
    return StoredRun(run.folder, run.label, run.variant, run.seed, run.swept, status, record, scores, **files)


def plan(runs, *stored_runs, held=False, **request):
    by_folder = {run.scenario.folder: [] for run in runs}
    for run in stored_runs:
        by_folder.setdefault(ResultsFolder.holding(run.folder), []).append(run)
    results = {
        folder: Results(folder, folder.manifest(), own, {}, PROTOCOL, {}, evaluations={"key": PROTOCOL} if own else {})
        for folder, own in by_folder.items()
    }
    made = make_plan(runs, results, Request(**request), lambda _: "job 7" if held else None)
    assert not list(Path().iterdir())
    return made


def decisions(*arguments, **request):
    return list(plan(*arguments, **request).decisions.values())


@pytest.mark.parametrize(
    ("state", "pause_at", "expected"),
    [
        ({"status": "pending", "step": 0}, None, Action.TRAIN),
        ({"status": "unfinished", "step": 3}, None, Action.RESUME),
        ({"status": "unfinished", "step": 3, "checkpoint": False}, None, Action.TRAIN),
        ({"status": "unfinished", "step": 6}, None, Action.RESUME),
        ({"status": "unfinished", "step": 3}, 2, "paused"),
        ({"status": "paused", "step": 3}, None, Action.RESUME),
        ({"status": "paused", "step": 3}, 3, "paused"),
        ({"status": "paused", "step": 3, "scored": False}, 3, Action.SCORE),
        ({"scored": False}, None, Action.SCORE),
        ({}, None, "finished"),
        ({}, 3, "finished"),
        ({"weights": False, "checkpoint": False}, None, "finished"),
        ({"status": "diverged", "step": 2, "scored": False}, None, "diverged"),
    ],
)
def test_each_stored_state_gets_its_decision_unless_another_process_has_the_run(state, pause_at, expected):
    run = wanted()[0].but(pause_at=pause_at)
    assert decisions([run], stored(run, **state)) == [expected]
    if isinstance(expected, Action):
        assert decisions([run], stored(run, **state), held=True) == ["running"]
        attempted = frozenset([(run.folder.path.resolve(), run.until)])
        assert decisions([run], stored(run, **state), attempted=attempted) == ["failed"]


def test_scoring_again_needs_the_weights():
    with pytest.raises(BadInput, match="its weights are absent"):
        plan(wanted(), stored(wanted()[0], scored=False, weights=False))


@pytest.mark.parametrize("seed", [0, 1], ids=["listed", "not listed"])
def test_a_stale_run_is_refused_unless_it_has_not_started_or_is_redone(seed):
    [old] = wanted("train.lr=0.5", f"seeds=[{seed}]")
    with pytest.raises(BadInput, match=r"train.lr: stored 0.5, asked 0.002.*--redo projection"):
        plan(wanted(), stored(old))
    assert decisions(wanted(), stored(old, "pending", 0)) == [Action.TRAIN]
    with pytest.raises(BadInput, match="other settings"):
        plan(wanted(), stored(old, "pending", 0), held=True)

    redone = plan(wanted(), stored(old), redo=["projection"])
    assert redone.to_train == wanted() and list(redone.set_aside.values()) == [["projection"]]
    with pytest.raises(BadInput, match=r"--redo: .* is being run by job 7"):
        plan(wanted(), stored(old), redo=["projection"], held=True)


def test_redo_goes_by_a_runs_folder_and_not_by_the_name_in_a_record_that_was_copied_there():
    projection, acgan = runs = wanted("designs=[projection,acgan]")
    copy = replace(stored(acgan), label="projection", status="copy", record=None)
    for label, expected in (("projection", [Action.TRAIN, "damaged"]), ("acgan", ["finished", Action.TRAIN])):
        made = plan(runs, stored(projection), copy, redo=[label])
        assert list(made.set_aside.values()) == [[label]] and list(made.decisions.values()) == expected


def test_a_run_of_another_design_must_still_have_the_same_data():
    [other] = wanted("designs=[acgan]")
    assert decisions(wanted(), stored(other)) == [Action.TRAIN]
    with pytest.raises(BadInput, match="dataset fingerprint: stored other, asked fingerprint"):
        plan(wanted(), stored(other, data="other"))


def test_a_run_at_constant_rates_is_lengthened_but_never_shortened():
    [short], [long] = wanted("train.decay_start=1"), wanted("train.decay_start=1", "train.steps=20")
    made = plan([long], stored(short))
    assert made.decisions == {long.folder: Action.RESUME}
    assert (made.amended[long.folder].steps, made.amended[long.folder].status) == (20, "paused")
    with pytest.raises(BadInput, match=r"train\.steps: stored 20, asked 6"):
        plan([short], stored(long, step=20))


@pytest.mark.parametrize(
    ("settings", "checkpoint", "cause"),
    [
        (["train.decay_start=0.5"], True, "learning rates"),
        (["train.lecam=0.3"], True, "would start at step 2 instead of 0"),
        ([], False, "no checkpoint"),
        ([f"designs=[{ROOT}/tests/ideas/warmup.py:Warmup]", "baseline=null"], True, "self.progress"),
        (["model.backbone=biggan", "model.z_dim=12"], True, "train.ema"),
    ],
)
def test_a_length_that_changes_the_past_is_refused_with_its_cause(settings, checkpoint, cause):
    [short] = wanted("train.decay_start=1", *settings)
    with pytest.raises(BadInput, match=f"{cause}.*train.init=results "):
        plan(wanted("train.decay_start=1", *settings, "train.steps=20"), stored(short, checkpoint=checkpoint))


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        ({}, Action.COPY),
        ({"weights": False}, Action.COPY),
        ({"scored": False}, Action.COPY),
        ({"weights": False, "scored": False}, Action.TRAIN),
        ({"status": "unfinished", "step": 3}, Action.TRAIN),
        ({"status": "diverged", "step": 2}, Action.COPY),
        ({"data": "other"}, Action.TRAIN),
    ],
)
def test_a_run_is_copied_from_a_twin_that_has_ended_with_its_weights_or_scores(state, expected):
    twin = stored(wanted("designs.projection.label=renamed", "baseline=null", folder="elsewhere")[0], **state)
    assert decisions(wanted(), twin) == [expected]
    assert decisions(wanted(), twin, redo=["projection"]) == [Action.TRAIN]


def test_a_run_that_is_being_set_aside_is_no_source_though_reuse_names_its_folder_by_another_path():
    runs = wanted("designs=[projection, {name: projection, label: twin}]")
    alias = stored(wanted(folder=str(Path("results").absolute()))[0])
    made = plan(runs[::-1], stored(runs[0]), alias, redo=["projection"])
    assert not made.sources


def test_of_two_scenarios_with_the_same_run_one_trains_and_the_other_waits_for_it():
    first, second = runs = wanted("scenarios={a: {}, b: {eval.samples: 100}}")
    waiting = plan(runs)
    assert list(waiting.decisions.values()) == [Action.TRAIN, Action.COPY] and not waiting.sources
    assert plan(runs, stored(first)).sources == {second.folder: first.folder}


STATES = st.none() | st.fixed_dictionaries(
    {
        "status": st.sampled_from(["unfinished", "paused", "diverged"]),
        "step": st.integers(1, 5),
        "scored": st.booleans(),
        "checkpoint": st.booleans(),
    }
)


@given(st.lists(STATES, min_size=4, max_size=4), st.none() | st.integers(1, 6))
def test_once_a_plan_is_carried_out_nothing_is_left(states, pause_at):
    runs = [run.but(pause_at=pause_at) for run in wanted("seeds=[0,1,2,3]")]
    folder = {run.folder: stored(run, **state) for run, state in zip(runs, states, strict=True) if state}
    first = plan(runs, *folder.values())
    for run in first.to_train:
        folder[run.folder] = stored(run, "finished" if run.until == 6 else "paused", run.until)
    for run in first.having(Action.SCORE):
        folder[run.folder] = replace(folder[run.folder], scores=[SCORES | {"step": folder[run.folder].step}])
    assert not plan(runs, *folder.values()).to_start
