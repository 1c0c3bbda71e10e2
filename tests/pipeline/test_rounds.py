"""Seeds in rounds and pruned searches. Most tests replace training by chosen scores, to know the right decisions."""

import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import command, outputs, refusal, run, tiny_experiment
from made_up import edit, pretend_to_prepare, report

import bench
from bench.config import yaml_files
from bench.config.search import SearchRange

RESULTS = Path("results/tiny")
SEARCH = {"trials": 8, "prune": True, "train.lr": {"log": [1e-3, 1e-2]}}


def scoring(monkeypatch, value, limit=None):
    """Each run gets `value(spec)` at once, or diverges for None. After `limit` runs, the command is interrupted."""
    started = []

    def run_here(plan, *_, **__):
        for spec in plan.to_start:
            protocol = pretend_to_prepare(spec.scenario)
            if len(started) == limit:
                raise KeyboardInterrupt
            started.append(spec)
            folder, score = spec.folder, value(spec)
            status = "diverged" if score is None else "finished" if spec.until == spec.train.steps else "paused"
            folder.write_record(replace(folder.record(), status=status, step=spec.until))
            folder.weights_file(spec.until).touch()
            folder.checkpoint_file(spec.until).touch()
            if score:
                folder.add_scores(spec.until, protocol, {"fid": score, "intra_fid": score, "class_accuracy": 0.5})
        return {}

    monkeypatch.setattr("bench.pipeline.command.run_here", run_here)
    return started


def by_design(spec):
    noise = (-1) ** spec.seed * (1 + spec.seed % 3) / 100
    return {"projection": 1 + noise, "acgan": 3 + noise, "san": 1 - noise, "tacgan": 1.2 + 20 * noise}[spec.label]


@pytest.fixture
def adaptive():
    designs = ["projection", "acgan", "san", "tacgan"]
    return tiny_experiment(designs=designs, seeds=[0, 1, 2], adaptive={"max_seeds": 8}, tuning={"seeds": [4]})


def test_only_open_comparisons_get_seeds_and_a_kill_changes_no_decision(adaptive, monkeypatch):
    scoring(monkeypatch, by_design, limit=13)
    assert run(adaptive) == 130
    scoring(monkeypatch, by_design)
    assert run(adaptive) == run(adaptive, "--out", "unbroken") == 0
    seeds = bench.load_results(RESULTS).groupby("design")["seed"].agg(list).to_dict()
    assert seeds == bench.load_results("unbroken").groupby("design")["seed"].agg(list).to_dict()
    assert seeds["acgan"] == [0, 1, 2] and seeds["projection"] == seeds["tacgan"] == [0, 1, 2, 3, 5, 6, 7, 8]
    verdicts = bench.compare(RESULTS).set_index("design")["verdict"].to_dict()
    assert verdicts == {"acgan": "worse", "san": "equivalent", "tacgan": "undecided"}
    table, runs = (RESULTS / "report/table.md").read_text(), sum(map(len, seeds.values()))
    assert f"{runs} runs were needed, out of a possible 32" in table
    assert "SAN is equivalent to Projection" in table
    assert "with all seeds" not in table and "left out" not in table
    started = scoring(monkeypatch, by_design)
    assert run(RESULTS / "experiment.yaml") == 0 and not started


def test_a_report_says_what_a_look_waits_for_and_claims_no_saving_until_the_end(adaptive, monkeypatch):
    scoring(monkeypatch, by_design)
    assert run(adaptive) == 0
    (RESULTS / "runs/acgan/seed-1/run.json").write_text("{")
    text = report(RESULTS)
    assert "No verdict: the first look waits for acgan/seed-1 (damaged)." in text and "were needed" not in text
    assert run(adaptive, "--out", "second") == 0
    # As if the command had been killed between the second round and the third.
    for seed in (6, 7, 8):
        for design in ("projection", "tacgan"):
            shutil.rmtree(f"second/runs/{design}/seed-{seed}")
    edit("second", "manifest.json", lambda manifest: [seeds.clear() for seeds in manifest["planned"].values()])
    for options in ([], ["--baseline", "acgan"]):
        text = report("second", *options)
        assert "The next look waits for 6 runs" in text and "were needed" not in text
    assert run(adaptive, "--out", "second") == 0 and "were needed" in report("second")


def test_an_estimate_that_later_seeds_have_moved_is_not_given_the_verdicts_sign(adaptive, monkeypatch):
    scoring(monkeypatch, lambda spec: 40 if spec.label == "projection" and spec.seed > 2 else by_design(spec))
    assert run(adaptive) == 0
    assert re.search(
        r"AC-GAN was found worse than Projection after 3 seeds. Over all seeds, it is \d+% better \(from",
        report(RESULTS),
    )


@pytest.mark.slow
def test_nothing_that_a_verdict_rests_on_changes_after_a_look(adaptive, monkeypatch, capsys):
    scoring(monkeypatch, by_design, limit=2)
    assert run(adaptive, "adaptive.max_seeds=20") == 130  # before the first look, the plan may still change
    scoring(monkeypatch, by_design)
    assert run(adaptive) == 0
    for change in (
        "adaptive.margin=0.5", "adaptive=null", "baseline=san", "primary_metric=fid",
        "eval.samples=80", "--redo=san", "train.steps=12",
    ):  # fmt: skip
        assert "use --out for a new folder" in refusal(capsys, run(adaptive, change, "--out", RESULTS)), change


def test_bad_plans_are_refused(adaptive, capsys):
    assert "list from 2 to" in refusal(capsys, run(adaptive, "seeds=[0]"))
    assert "a search gives no verdicts" in refusal(capsys, run(adaptive, "search={trials: 2, train.d_steps: [1, 2]}"))
    assert "search.prune: should be" in refusal(capsys, run(tiny_experiment(search=SEARCH | {"prune": "half"})))


def test_a_run_that_fails_ends_the_rounds_without_a_look(adaptive, monkeypatch):
    rounds = []

    def fail(work, *_, **__):
        rounds.append(work)
        return {each.folder.path: "failed" for each in work.to_start}

    monkeypatch.setattr("bench.pipeline.command.run_here", fail)
    assert run(adaptive) == 1 and len(rounds) == 1


def test_pruning_keeps_each_designs_better_trials_and_a_pruned_one_never_wins(monkeypatch, capsys):
    def score(spec):  # all trials get worse with training, so a pruned one has the lowest value
        rate = spec.train.lr if spec.label == "acgan" else 1e-5 / spec.train.lr
        return None if rate > 7e-3 else rate * spec.until

    started = scoring(monkeypatch, score)
    assert run(tiny_experiment(seeds=[0], search=SEARCH, train={"steps": 8})) == 0
    assert [spec.until for spec in started] == [2] * 16 + [4] * 8 + [8] * 4
    results = bench.load_results(RESULTS).sort_values("train.lr")
    acgan, projection = (results[results["design"] == name] for name in ("acgan", "projection"))
    assert acgan["step"].tolist() == projection["step"].tolist()[::-1] == [8, 8, 4, 4, 2, 2, 2, 2]
    assert acgan["status"].tolist()[:5] == ["finished"] * 2 + ["pruned"] * 3 and acgan["fid"].count() == 2
    assert "the search took 50% of the steps" in (RESULTS / "report/table.md").read_text()

    capsys.readouterr()
    assert command("best", RESULTS, "--out", "best.yaml") == 0
    winners = yaml_files.read_mapping(Path("best.yaml"))
    assert winners["designs"][0]["train"]["lr"] == acgan["train.lr"].min()
    assert winners["tuning"]["settings"] == {"acgan": 8, "projection": 8}
    [widen] = [line for line in capsys.readouterr().out.splitlines() if "search.train.lr=" in line]
    assert run(*shlex.split(widen)[3:]) == 0
    rates = bench.load_results(RESULTS).groupby("design")["train.lr"].agg(sorted)
    assert rates["acgan"] == rates["projection"] and len(rates["acgan"]) > 8
    assert rates["acgan"][0] < 1e-3 or rates["acgan"][-1] > 1e-2


@pytest.mark.parametrize(
    ("span", "key", "winner", "wider"),
    [
        (("log", [1e-4, 1e-2]), "train.lr", 9e-3, [1e-4, 1e-1]),
        (("uniform", [0.2, 0.8]), "train.decay_start", 0.79, [0.2, 1]),
        (("uniform", [0, 1]), "train.decay_start", 0.99, None),
        (("choice", [1, 2, 4]), "train.d_steps", 4, [1, 2, 4, 8]),
        (("choice", [1, 2, 4]), "train.d_steps", 1, None),
    ],
)
def test_a_range_is_widened_only_to_values_that_its_key_allows(span, key, winner, wider):
    assert SearchRange(*span).widened(key, winner) == (wider and SearchRange(span[0], wider))


@pytest.mark.slow
def test_really_pruned_trials_can_go_on_to_the_bits_of_a_full_search():
    experiment = tiny_experiment(designs=["projection"], seeds=[0], search=SEARCH | {"trials": 2}, train={"steps": 8})
    assert run(experiment) == run(experiment, "search.prune=false", "--out", "full") == 0
    assert sorted(bench.load_results(RESULTS)["status"]) == ["finished", "pruned"]
    assert run(experiment, "search.prune=false") == 0
    ours = outputs(RESULTS)
    assert all(ours[name] == content for name, content in outputs("full").items() if "scores" not in name)
