"""The processes that train one run together. Each takes some of a batch's parts, and their gradients are added up."""

import os
import socket
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor, distributed

Part = TypeVar("Part")

NEVER = timedelta(days=30)  # the launcher detects a hang, since it can name the rank


@dataclass(frozen=True)
class Team:
    """The default team is one process, whose methods do nothing."""

    rank: int = 0
    size: int = 1
    waiting: Callable[[], AbstractContextManager[None]] = nullcontext

    def connect(self, meeting_file: Path, device: torch.device) -> None:
        """The ranks share a node, so they listen on the loopback interface only, at ports that the system chooses."""
        loopback = next(name for _, name in socket.if_nameindex() if name in ("lo", "lo0"))
        os.environ["GLOO_SOCKET_IFNAME"] = os.environ["NCCL_SOCKET_IFNAME"] = loopback
        store = distributed.FileStore(str(meeting_file), self.size)
        store.set_timeout(NEVER)
        backend = "nccl" if device.type == "cuda" else "gloo"
        with self.waiting():
            distributed.init_process_group(backend, store=store, rank=self.rank, world_size=self.size, timeout=NEVER)

    def own(self, parts: Sequence[Part]) -> Sequence[Part]:
        """This rank's parts. Rank 0 gets the last, which is the one that batch norm's running statistics follow."""
        return parts[(len(parts) - 1 - self.rank) % self.size :: self.size]

    def add_up(self, tensors: Iterable[Tensor]) -> None:
        """Replace each tensor by its sum over the ranks."""
        self._exchange(tensors, distributed.all_reduce)

    def copy_from_rank_0(self, tensors: Iterable[Tensor]) -> None:
        self._exchange(tensors, lambda flat: distributed.broadcast(flat, src=0))

    def _exchange(self, tensors: Iterable[Tensor], collective: Callable[[Tensor], object]) -> None:
        """One collective for each dtype, since every call has a latency."""
        by_dtype: dict[torch.dtype, list[Tensor]] = {}
        for tensor in tensors if self.size > 1 else ():
            by_dtype.setdefault(tensor.dtype, []).append(tensor.detach())
        for group in by_dtype.values():
            flat = torch.cat([tensor.reshape(-1) for tensor in group])
            # NCCL returns once a collective is queued. The hang detector must see who works, and who really waits.
            synchronize = torch.get_device_module(flat.device).synchronize
            synchronize()
            with self.waiting():
                collective(flat)
                synchronize()
            for tensor, piece in zip(group, flat.split([tensor.numel() for tensor in group]), strict=True):
                tensor.copy_(piece.view(tensor.shape))


ALONE = Team()
