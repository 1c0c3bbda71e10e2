"""Every random stream is a function of (seed, purpose, step), so no generator state is ever stored."""

import hashlib

import torch

CPU = torch.device("cpu")


def derive(seed: int, purpose: str, step: int = 0) -> int:
    return int.from_bytes(hashlib.sha256(f"{seed}/{purpose}/{step}".encode()).digest()[:8]) >> 1


def stream(seed: int, purpose: str, step: int = 0, device: torch.device = CPU) -> torch.Generator:
    return torch.Generator(device if device.type == "cuda" else CPU).manual_seed(derive(seed, purpose, step))


def seed_global(seed: int, purpose: str, step: int = 0, device: torch.device = CPU) -> None:
    """Seed torch's global generator, which initialisers and a design's dropout draw from."""
    torch.default_generator.manual_seed(derive(seed, purpose, step))
    if device.type == "cuda":
        torch.cuda.manual_seed(derive(seed, purpose, step))
