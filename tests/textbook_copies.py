"""Textbook networks that hold the same weights as ours."""

import torch

from benchmarks.textbook import TextbookDiscriminator, TextbookGenerator


def textbook_generator(ours, width=4):
    plain = TextbookGenerator(ours.num_classes, width, ours.z_dim).double()
    plain.load_state_dict(ours.state_dict())
    return plain


def textbook_discriminator(ours, width=4):
    """torch's own spectral norm, from the same weights and power-iteration vectors."""
    plain = TextbookDiscriminator(ours.num_classes, width).double()
    renamed = {plain_name(name): tensor for name, tensor in ours.state_dict().items()}
    for name, tensor in plain.state_dict().items():
        if not name.endswith("weight_v"):
            tensor.copy_(renamed.pop(name))
    assert not renamed
    return plain


def plain_name(name):
    return name.removeprefix("trunk.").replace(".weight", ".weight_orig").replace(".u", ".weight_u")


def shaken(module):
    for parameter in module.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    return module.double()
