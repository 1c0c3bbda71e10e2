"""One run on several processes, over Gloo."""

import os
import signal
import warnings
from functools import partial
from pathlib import Path

import psutil
import pytest
import torch
from helpers import ROOT, TINY, command, outputs, refusal, run, specs_of, start, tiny_experiment, wait_until
from torch.utils._pytree import tree_map

import bench
from bench.backbones import Shape
from bench.backbones.networks import build_networks
from bench.common.errors import BadInput
from bench.common.randomness import CPU
from bench.common.tensor_files import checksum, load_tensors, save_tensors
from bench.config.load import load_runs
from bench.device_check.reduction import join_team, require_reduction
from bench.launch.ranks import run_ranks
from bench.pipeline.command import slots
from bench.store.folder import ResultsFolder
from bench.training.synthetic import random_batches
from bench.training.team import ALONE, Team
from bench.training.trainer import Trainer

SHAPE = Shape(3, 8, 3)
PARTS = {"batch_size": 14, "generator_batch_size": 12, "microbatch": 3}  # five unequal parts, and four
REGULARISED = {"ada": 0.1, "lecam": 0.3, "r1": 1, "penalty_every": 3, "ema": 0.5}
CASES = {
    **{name: (name, "projection", {}) for name in ("sngan", "biggan", "dcgan", "r3gan")},
    "contrastive": ("sngan", "contragan", {}),
    "regularised": ("sngan", "acgan", REGULARISED),
}
ONE_RUN = {"designs": ["projection"], "seeds": [0]}


@pytest.fixture(autouse=True)
def importable_once_for_all_ranks(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, [ROOT, ROOT / "tests", ROOT / "tests/launch"])))


def trained(case, team):
    """All state, which includes the gradients as Adam's moments, and the logged values, after two steps in float64."""
    backbone, design, train = CASES[case]
    changes = {"model": TINY["model"] | {"backbone": backbone}, "train": TINY["train"] | PARTS | train}
    spec = specs_of(TINY | {"designs": [design], "baseline": None} | changes)[0]
    networks = build_networks(spec, SHAPE)
    for network in networks:
        network.double()
    trainer, batches = Trainer(networks, spec.train, CPU, team), random_batches(spec, SHAPE, CPU)
    if spec.train.ada:
        trainer.regularisers.ada.probability.fill_(0.5)
    for step in range(2):
        trainer.schedule(step)
        draw = batches.draw(step)
        inputs = tree_map(lambda each: each.double() if each.is_floating_point() else each, draw.inputs)
        values = trainer.step(draw._replace(inputs=inputs))
    return trainer.state() | {f"logged.{name}": value.float() for name, value in values.items()}


def train_every_case(folder, rank):
    team, _ = join_team(rank, "cpu", 1)
    for case in CASES:
        save_tensors(folder / f"{case}-{rank.index}", trained(case, team))
    team.add_up([torch.zeros(1)])


@pytest.mark.slow
@pytest.mark.parametrize("count", [2, pytest.param(4, marks=pytest.mark.slow)])
def test_any_number_of_ranks_trains_as_one_does_and_they_stay_identical(count):
    expected = {case: trained(case, ALONE) for case in CASES}
    run_ranks(partial(train_every_case, Path.cwd()), count, 120)
    for case in CASES:
        states = [load_tensors(Path(f"{case}-{rank}"))[0] for rank in range(count)]
        assert len(set(map(checksum, states))) == 1
        torch.testing.assert_close(states[0], expected[case], rtol=1e-5, atol=1e-7)


def misbehave(fault, rank):
    team, device = join_team(rank, "cpu", 1)
    Path(f"{os.getpid()}.pid").touch()
    listening = [each.laddr.ip for each in psutil.Process().net_connections() if each.status == psutil.CONN_LISTEN]
    assert set(listening) == {"127.0.0.1"}
    team.add_up([torch.zeros(1)])
    if rank.index == 1:
        fault()
    require_reduction(team, 1000, device)


def lose_a_bit():
    add_up = Team.add_up
    Team.add_up = lambda team, tensors: add_up(team, [tensors[0].index_fill_(0, torch.tensor(7), 0.5)])


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (partial(signal.raise_signal, signal.SIGKILL), "rank 1: killed by signal 9"),
        (partial(divmod, 1, 0), "rank 1: ZeroDivisionError"),
        (lose_a_bit, "fails the check of the reduction"),
        pytest.param(signal.pause, "^rank 1 made no progress for 4 s", marks=pytest.mark.slow),
        pytest.param(partial(signal.raise_signal, signal.SIGSTOP), "^rank 1 made no progress", marks=pytest.mark.slow),
    ],
)
def test_a_faulty_rank_is_named_and_no_process_is_left(fault, message):
    with pytest.raises(BadInput, match=message):
        run_ranks(partial(misbehave, fault), 3, 4 if "progress" in message else 120)
    pids = [int(file.stem) for file in Path().glob("*.pid")]
    assert len(pids) == 3 and not any(map(psutil.pid_exists, pids))


def hang_behind_queued_collectives(rank):
    """As with NCCL, a collective returns at once, and its rank blocks at the next wait for the device."""
    team, queued = Team(rank.index, rank.count, rank.waiting), []
    torch.distributed.all_reduce = queued.append
    torch.cpu.synchronize = lambda: signal.pause() if queued or rank.index == 1 else None
    team.add_up([torch.zeros(1)])
    torch.cpu.synchronize()


def test_a_rank_that_waits_for_a_queued_collective_is_not_blamed():
    with pytest.raises(BadInput, match=r"^rank 1 made no progress"):
        run_ranks(partial(hang_behind_queued_collectives), 3, 1.5)


def warn(rank):
    warnings.warn(f"from rank {rank.index}", stacklevel=1)
    return "done"


def test_a_ranks_warning_reaches_its_supervisor():
    with pytest.warns(UserWarning, match="from rank 0"):
        assert run_ranks(partial(warn), 2, 120) == "done"


@pytest.mark.slow
def test_a_run_continues_on_another_number_of_ranks_and_the_ranks_share_the_scoring():
    experiment = tiny_experiment(**ONE_RUN, train={"microbatch": 4}, eval={"batch_size": 7})
    assert run(experiment, "--out", "one") == 0
    assert run(experiment, "--out", "two", "stop_at=3") == 0 and run(experiment, "--out", "two", "gpus_per_run=2") == 0
    one, two = (bench.load_results(name)[["fid", "intra_fid", "class_accuracy"]].values for name in ("one", "two"))
    assert two == pytest.approx(one, rel=1e-3)
    assert [each.get("ranks") for each in ResultsFolder(Path("two")).run("projection", 0).record().environments] == [
        None,
        2,
    ]
    assert run(experiment, "--out", "one", "gpus_per_run=2", "eval.metrics=[fid,kid]") == 0  # only scored again
    assert bench.load_results("one")["kid"].notna().all()


def test_too_few_parts_are_refused_with_a_microbatch_that_works(capsys):
    assert "set train.microbatch=2" in refusal(capsys, run(tiny_experiment(), "gpus_per_run=3"))
    assert run("tiny.yaml", "gpus_per_run=3", "train.microbatch=2", "device=auto", "--dry-run", "--slurm") == 0
    script = capsys.readouterr().out
    assert "--gpus-per-node=3" in script and "--cpus-per-task=3" in script


def test_each_local_run_gets_gpus_of_its_own(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 7)
    settings = load_runs(TINY, ["gpus_per_run=3"])[0].scenario.settings
    assert [slot.device for slot in slots(settings, torch.device("cuda"), 9, None)] == ["cuda:0", "cuda:3"]
    with pytest.raises(BadInput, match="8 GPUs are needed, and this machine has 7"):
        slots(settings.model_copy(update={"gpus_per_run": 8}), torch.device("cuda"), 9, None)


@pytest.mark.slow
def test_after_a_signal_and_a_dead_rank_it_ends_on_the_bits_of_an_unbroken_run():
    train = {"microbatch": 2, "steps": 100, "ema": 0.9, "lecam": 0.1}
    experiment = tiny_experiment(**ONE_RUN, train=train, eval={"every": 50}, gpus_per_run=2, checkpoint_seconds=0.2)
    assert run(experiment, "--out", "unbroken") == 0
    folder = ResultsFolder(Path("results/tiny")).run("projection", 0)

    def interrupted(interrupt):
        before = max(folder.checkpoint_steps(), default=0)
        process = start("run", experiment, "--no-figures")
        wait_until(lambda: max(folder.checkpoint_steps(), default=0) > before)
        family = psutil.Process(process.pid).children(recursive=True)
        interrupt(process, max(family, key=lambda each: len(each.parents())))
        output = process.communicate(timeout=120)[0]
        wait_until(lambda: not any(each.is_running() and each.status() != "zombie" for each in family), seconds=10)
        return process.returncode, output

    assert interrupted(lambda main, _: main.terminate())[0] == 130
    assert "with its progress saved" in (folder.path / "run.log").read_text()
    status, output = interrupted(lambda _, rank: rank.kill())
    assert status == 1 and "killed by signal 9" in output and "failed: rank " in output
    assert run(experiment) == 0 and outputs("results/tiny") == outputs("unbroken")


@pytest.mark.slow
def test_the_device_check_covers_the_reduction(capsys):
    assert command("check", tiny_experiment(**ONE_RUN, train={"microbatch": 4}, gpus_per_run=2)) == 0
    assert "agrees   the reduction over 2 ranks" in capsys.readouterr().out
