"""The baseline training step: Mimicry's cGAN-PD if it is installed, or else the plain networks of textbook.py."""

import importlib
import importlib.util
import sys
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from bench.config.runs import Run
from benchmarks.textbook import TextbookBigGenerator, TextbookDiscriminator, TextbookGenerator

CLASSES = 10


def baseline_step(run: Run, device: torch.device) -> tuple[str, Callable[[], None]]:
    """The baseline's name, and its step at the run's widths and batch sizes. Its data is already on the device."""
    if run.model.backbone == "biggan":
        return "textbook BigGAN", _textbook_step(run, device, biggan=True)
    if importlib.util.find_spec("torch_mimicry"):
        return f"Mimicry {version('torch-mimicry')} cGAN-PD", _mimicry_step(run, device)
    return "textbook networks", _textbook_step(run, device, biggan=False)


def _mimicry_step(run: Run, device: torch.device) -> Callable[[], None]:
    nets, model, train = _import_mimicry(), run.model, run.train
    generator = nets.CGANPDGenerator32(CLASSES, nz=model.z_dim, ngf=model.generator_width).to(device)
    discriminator = nets.CGANPDDiscriminator32(CLASSES, ndf=model.discriminator_width).to(device)
    adam_g, adam_d = (torch.optim.Adam(net.parameters(), train.lr, train.betas) for net in (generator, discriminator))
    log = SimpleNamespace(add_metric=lambda *_, **__: None)
    # Mimicry's generator takes its batch size from the real batch that it is given.
    for_generator, real = _batch(train.generator_batch_size, device), _batch(train.batch_size, device)

    def step() -> None:
        generator.train_step(for_generator, discriminator, adam_g, log, device)
        for _ in range(train.d_steps):
            discriminator.train_step(real, generator, adam_d, log, device)

    return step


def _textbook_step(run: Run, device: torch.device, biggan: bool) -> Callable[[], None]:
    model, train = run.model, run.train
    assert model.generator_width and model.discriminator_width
    generator_class = TextbookBigGenerator if biggan else TextbookGenerator
    generator = generator_class(CLASSES, model.generator_width, model.z_dim).to(device)
    discriminator = TextbookDiscriminator(CLASSES, model.discriminator_width, biggan).to(device)
    adam_g, adam_d = (torch.optim.Adam(net.parameters(), train.lr, train.betas) for net in (generator, discriminator))
    real = _batch(train.batch_size, device)

    def fakes(count: int) -> tuple[Tensor, Tensor]:
        labels = torch.randint(CLASSES, (count,), device=device)
        return generator(torch.randn(count, model.z_dim, device=device), labels), labels

    def update(adam: torch.optim.Adam, loss: Tensor) -> None:
        adam.zero_grad()
        loss.backward()
        adam.step()

    def step() -> None:
        update(adam_g, -discriminator(*fakes(train.generator_batch_size)).mean())
        for _ in range(train.d_steps):
            with torch.no_grad():
                fake = fakes(train.batch_size)
            update(adam_d, (1 - discriminator(*real)).relu().mean() + (1 + discriminator(*fake)).relu().mean())

    return step


def _batch(count: int, device: torch.device) -> tuple[Tensor, Tensor]:
    return torch.rand(count, 3, 32, 32, device=device) * 2 - 1, torch.randint(CLASSES, (count,), device=device)


def _import_mimicry() -> Any:
    """Import Mimicry's cGAN-PD networks, bypassing its `__init__` files, which import TensorFlow."""
    found = importlib.util.find_spec("torch_mimicry")
    assert found and found.origin
    root = Path(found.origin).parent
    for name, folder in (("torch_mimicry", root), ("torch_mimicry.nets", root / "nets")):
        package = sys.modules.setdefault(name, ModuleType(name))
        package.__path__, package.__spec__ = [str(folder)], found
    return importlib.import_module("torch_mimicry.nets.cgan_pd.cgan_pd_32")
