"""The second toy problem: a GAN learns three overlapping Gaussian classes on a line (Gong et al., 2019)."""

import torch
from torch import Tensor, nn

from bench.common.randomness import seed_global, stream
from bench.config.runs import Run
from bench.oracle_study.log_ratio import Measurements, toy_discriminator

MEANS, DEVIATIONS = (0.0, 3.0, 6.0), (1.0, 2.0, 3.0)
CENTRE, UNIT = 3.0, 3.0  # the networks see (x − CENTRE) / UNIT
STEPS, BATCH, GENERATOR_LR, DISCRIMINATOR_LR, WIDTH = 800, 128, 2e-3, 8e-3, 32
TEST_POINTS = 20_000
LOW, HIGH, BINS = -6.0, 18.0, 96


class LineGenerator(nn.Module):
    """Applies a per-class gain and bias to the latent, as conditional batch norm does, and adds a small MLP."""

    def __init__(self) -> None:
        super().__init__()
        self.gain, self.bias = nn.Parameter(torch.ones(len(MEANS), 1)), nn.Parameter(torch.zeros(len(MEANS), 1))
        self.hidden, self.label = nn.Linear(1, WIDTH), nn.Parameter(torch.zeros(len(MEANS), WIDTH))
        self.out = nn.Linear(WIDTH, 1)

    def forward(self, latents: Tensor, labels: Tensor) -> Tensor:
        correction = self.out((self.hidden(latents) + self.label[labels]).tanh())
        return self.gain[labels] * latents + self.bias[labels] + correction


def learn(run: Run, seed: int, steps: int) -> Measurements:
    discriminator = toy_discriminator(run, 1, len(MEANS), seed)
    seed_global(seed, "generator")
    generator = LineGenerator()
    networks = ((generator, GENERATOR_LR), (discriminator, DISCRIMINATOR_LR))
    adams = [torch.optim.Adam(network.parameters(), lr, (0.0, 0.9), fused=True) for network, lr in networks]
    random = stream(seed, "line")
    means, deviations = torch.tensor([MEANS, DEVIATIONS])[:, :, None]
    for step in range(steps):
        labels = torch.randint(len(MEANS), (BATCH,), generator=random)
        noise, latents = torch.randn(2, BATCH, 1, generator=random)
        real, fake = (means[labels] + deviations[labels] * noise - CENTRE) / UNIT, generator(latents, labels)
        for adam, (_, lr) in zip(adams, networks, strict=True):
            adam.param_groups[0]["lr"] = lr * min(1, 2 * (1 - step / steps))
            adam.zero_grad()
        discriminator.discriminator_objective(real, labels, fake.detach(), labels).backward()
        adams[1].step()
        discriminator.generator_objective(fake, labels).backward(inputs=list(generator.parameters()))
        adams[0].step()
    return {"design": run.label, "seed": seed, **_measure(generator, random)}


def distance(samples: Tensor, mean: float, deviation: float) -> float:
    """The Wasserstein-1 distance to N(mean, deviation²), which is the mean gap between matching quantiles."""
    levels = (torch.arange(len(samples), dtype=torch.float64) + 0.5) / len(samples)
    return float((samples.sort().values - (mean + deviation * torch.special.ndtri(levels))).abs().mean())


@torch.no_grad()
def _measure(generator: LineGenerator, random: torch.Generator) -> Measurements:
    latents = torch.randn(TEST_POINTS, 1, generator=random)
    classes = [CENTRE + UNIT * generator(latents, torch.full((TEST_POINTS,), y))[:, 0] for y in range(len(MEANS))]
    if not torch.stack(classes).isfinite().all():
        return {}
    return {
        "distances": [round(distance(*each), 4) for each in zip(classes, MEANS, DEVIATIONS, strict=True)],
        "deviations": [round(float(samples.std()), 4) for samples in classes],
        "histograms": [samples.histc(BINS, LOW, HIGH).long().tolist() for samples in classes],
    }
