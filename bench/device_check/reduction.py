"""Check that the ranks of a run on several GPUs add up and copy tensors correctly, and time that."""

import time
from functools import partial

import torch

from bench.common.errors import BadInput
from bench.common.hardware import choose_device, device_name, set_up_process
from bench.launch.ranks import Rank, run_ranks
from bench.training.team import Team

PERIOD = 251  # the test values are whole numbers below this, so their sums are exact in any order
TIMED_NUMBERS, REPEATS = 2**23, 3


def join_team(rank: Rank, first_device: str, threads: int) -> tuple[Team, torch.device]:
    """Set up this rank's process on its own GPU, and connect it to the others."""
    device = choose_device(first_device)
    if device.type == "cuda":
        first, found = device.index or 0, torch.cuda.device_count()
        if first + rank.count > found:
            raise BadInput(f"gpus_per_run: {rank.count} GPUs are needed, and torch finds {found}")
        device = torch.device("cuda", first + rank.index)
    set_up_process(device, threads)
    team = Team(rank.index, rank.count, rank.waiting)
    team.connect(rank.meeting_file, device)
    return team, device


def require_reduction(team: Team, numbers: int, device: torch.device) -> None:
    """Every rank calls this. NCCL chooses its algorithm by size, so `numbers` should be about a gradient's."""
    pattern = (torch.arange(numbers, device=device) % PERIOD).float()
    total, copy = (team.rank + 1) * pattern, (team.rank + 1) * pattern
    team.add_up([total])
    team.copy_from_rank_0([copy])
    if not (total.equal(sum(range(team.size + 1)) * pattern) and copy.equal(pattern)):
        raise BadInput(
            f"{device_name(device)} fails the check of the reduction, since numbers from other ranks arrive changed. "
            "Try NCCL_P2P_DISABLE=1, another torch version or gpus_per_run=1; check=false skips the check"
        )
    team.add_up([total[:1]])  # no rank goes on until all have passed


def reduction_seconds(ranks: int, device: torch.device, hang_seconds: float) -> float:
    """Start the ranks and check them. Return the seconds that it takes to add up one number of a gradient."""
    work = partial(_check_and_time, device=str(device), threads=torch.get_num_threads())
    return run_ranks(work, ranks, hang_seconds)


def _check_and_time(rank: Rank, device: str, threads: int) -> float:
    team, own = join_team(rank, device, threads)
    require_reduction(team, TIMED_NUMBERS, own)
    gradient, began = torch.zeros(TIMED_NUMBERS, device=own), time.perf_counter()
    for _ in range(REPEATS):
        team.add_up([gradient])
    gradient[0].item()  # waits for the device
    return (time.perf_counter() - began) / (REPEATS * TIMED_NUMBERS)
