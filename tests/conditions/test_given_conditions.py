"""Conditions that a user gives with images or to a generator: what they are joined to, and when they are refused."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import command, refusal, run, tiny_experiment
from PIL import Image

import bench
from bench.common.errors import BadInput
from bench.conditions.registry import KINDS, kind_of, stored_kind
from bench.config.dataset_settings import DatasetSettings
from bench.data.dataset import Split
from bench.data.prepare import load_dataset
from bench.data.source import Vectors


@pytest.fixture
def random():
    return np.random.default_rng(0)


def save(name, conditions, names=None):
    """Each band of an image is as bright as one of its numbers is large."""
    levels = 40 + 170 * (conditions[:, np.arange(8) % conditions.shape[1]] / conditions.max()).clip(0, 1)
    noise = np.random.default_rng(len(conditions)).normal(0, 8, (len(conditions), 8, 8))
    columns = {"condition_names": names} if names else {}
    np.savez(name, images=(levels[:, :, None] + noise).astype(np.uint8), conditions=conditions, **columns)
    return f"{name}.npz"


def experiment(kind, conditions, names=None, **settings):
    dataset = {"name": "custom", "path": save("real", conditions, names), "resolution": 8, "condition": kind}
    return tiny_experiment(dataset=dataset, designs=["projection"], seeds=[0], eval={"samples": 200} | settings)


def scored(capsys, *words):
    capsys.readouterr()
    assert command("score", "tiny.yaml", "--images", *words) == 0, capsys.readouterr().err
    return json.loads(capsys.readouterr().out)


def refused(capsys, *words):
    capsys.readouterr()
    return refusal(capsys, command("score", "tiny.yaml", "--images", *words))


def kind_with(kind, names, vectors):
    facts = KINDS[kind].fitted(Split(vectors, vectors, np.float32(vectors)))
    return stored_kind({"class_names": [], "condition": {"kind": kind, "size": len(names), "names": names} | facts})


def read(kind, cells):
    vectors = Vectors()
    vectors.add(0, cells, "given")
    return kind.read(vectors, [0], "given")[0].tolist()


def test_columns_are_matched_by_name_and_only_unnamed_ones_by_position():
    kind = kind_with("attributes", ["Big_Nose", "Bald"], np.eye(2))
    for cells in [{"bald": 0, "big nose": 1}, {"Young": 1, "Bald": -1, "BigNose": 1}, {"attributes": [1, 0]}]:
        assert read(kind, cells) == [1, 0]
    for cells in [{"Bald": 0, "Nose": 1}, {"bald": 0, "BALD": 1, "Big_Nose": 1}, {"a1": 1, "a2": 0}]:
        with pytest.raises(BadInput, match="give them the dataset's names"):
            read(kind, cells)
    with pytest.raises(BadInput, match="has 2 numbers, not 3"):
        read(kind, {"attributes": [1, 0, 1]})
    with pytest.raises(BadInput, match="the dataset's age"):
        read(kind_with("values", ["age"], np.array([[0], [90]])), {"weight": 70})


def test_an_embeddings_numbered_columns_are_matched_by_their_numbers():
    kind = kind_with("embedding", [f"clip_{number}" for number in range(12)], 20 * np.eye(12))
    assert read(kind, {name: int(name[1:]) for name in sorted(f"e{number}" for number in range(12))}) == [*range(12)]
    with pytest.raises(BadInput, match="length is 1, outside the training range of 20 to 20"):
        read(kind, {"embedding": np.eye(12)[0]})


def test_a_value_outside_the_training_range_is_remarked_on_or_refused(capsys):
    kind = kind_with("values", ["age", "yaw"], np.array([[20, -1], [80, 1]]))
    assert kind.parse("age=80").tolist() == [[80, 0]] and not capsys.readouterr().err
    assert kind.parse("age=83").tolist() == [[83, 0]] and "outside the training range" in capsys.readouterr().err
    for word, message in [("yaw=45", "yaw is 45, outside the training range of -1 to 1"), ("age=30,age=40", "twice")]:
        with pytest.raises(BadInput, match=message):
            kind.parse(word)


def test_samples_must_cover_the_values_that_they_are_compared_on(random, capsys):
    experiment("values", random.uniform(0, 360, (500, 1)), ["angle"])
    assert (
        scored(capsys, save("sorted", np.sort(random.uniform(0, 360, (600, 1)), axis=0)))["protocol"]["samples"] == 200
    )
    assert "outside the training range" in refused(capsys, save("signed", random.uniform(-180, 180, (200, 1))))
    partial = {
        "part": random.uniform(0, 250, 200),
        "radians": random.uniform(0, 6.3, 200),
        "few": np.arange(200) % 5 * 90,
    }
    for name, angles in partial.items():
        assert "cover only a part" in refused(capsys, save(name, angles[:, None]))
    assert "condition_error" in scored(capsys, "part.npz", "eval.metrics=[condition_error]")
    assert "cfid needs 16 samples" in refused(capsys, save("dozen", np.linspace(0, 360, 12)[:, None]))


def test_samples_must_have_the_attributes_about_as_often_as_the_data(random, capsys):
    names, rates = ["hat", "beard"], [0.2, 0.5]
    experiment("attributes", 1 * (random.random((500, 2)) < rates), names)
    flags = 1 * (random.random((200, 2)) < rates)
    plain = scored(capsys, save("plain", flags, names))
    np.savez(
        "swapped", images=np.load("plain.npz")["images"], conditions=flags[:, ::-1], condition_names=["Beard", "Hat"]
    )
    assert scored(capsys, "swapped.npz") == plain
    assert "a part of the dataset's range (hat: 0 to 0" in refused(capsys, save("bare", flags * [0, 1], names))
    hats = save("hats", 1 * (random.random((200, 2)) < [0.6, 0.5]), names)
    assert "count against the images in fid." in refused(capsys, hats)
    assert scored(capsys, hats, "eval.metrics=[cfid]")["cfid"] > 0


def test_cfid_is_never_fitted_with_more_regressors_than_the_images_support(random, capsys):
    assert "cfid needs 80 samples" in refusal(capsys, run(experiment("attributes", random.integers(2, size=(50, 40)))))
    vectors = random.normal(size=(50, 64))
    experiment("embedding", vectors)
    found = scored(capsys, save("again", np.tile(vectors, (4, 1))))
    assert found["protocol"]["cfid_regressors"] == 20 and found["cfid"] > 0


def test_a_metric_that_needs_more_images_is_refused(capsys):
    tiny_experiment(eval={"metrics": ["inception_score"]})
    np.savez("few", images=np.zeros((40, 8, 8), np.uint8) + 9, labels=np.arange(40) % 10)
    assert "inception_score needs 100 images" in refused(capsys, "few.npz")


def test_an_enlargement_is_joined_to_the_condition_that_its_name_numbers(random, capsys):
    keys = {"name": "digits", "condition": "low_resolution", "factor": 2}
    tiny_experiment(dataset=keys, eval={"samples": 100})
    dataset = load_dataset(DatasetSettings(**keys))
    kind = kind_of(dataset)
    [enlarge], (conditions, _) = kind.baselines().values(), kind.for_evaluation(dataset, 100)
    images = enlarge(conditions).numpy()[..., 0]

    def folder(name, pattern, numbers):
        Path(name).mkdir()
        for image, number in zip(images, numbers, strict=False):
            Image.fromarray(image).save(Path(name, pattern.format(number)))
        return name

    np.savez("given", images=images, conditions=conditions)
    right = scored(capsys, "given.npz")
    assert right["condition_psnr"] > 20 and right["sample_diversity"] == 0
    assert scored(capsys, folder("from 0", "{}.png", range(100))) == right
    assert scored(capsys, folder("from 1", "v2_{}_x4.png", range(1, 101))) == right

    order = torch.randperm(100)
    np.savez("shuffled", images=images[order], conditions=conditions[order])
    again = scored(capsys, "shuffled.npz")
    assert [again[name] for name in right["headings"]] == pytest.approx(
        [right[name] for name in right["headings"]], 1e-3
    )

    assert "images.conditions" in refused(capsys, folder("part", "{}.png", range(80)))
    assert scored(capsys, "part", "images.conditions=given.npz")["condition_psnr"] > 20
    assert "do not give the images' order" in refused(capsys, folder("gaps", "{}.png", range(0, 200, 2)))
    np.savez("bytes", images=images, conditions=128 * (conditions + 1))
    assert "not a reduced held-out image" in refused(capsys, "bytes.npz")


@pytest.mark.parametrize("kind", ["values", "embedding"])
def test_a_fine_tuned_run_takes_each_condition_as_its_source_did(kind, random, capsys):
    def trained(name, conditions, *overrides, names=("age", "height")):
        return run(experiment(kind, conditions, list(names)), "--out", name, "eval.every=6", *overrides)

    assert trained("source", random.uniform(0, 100, (200, 2)), "train.lr=0.05") == 0
    older, untouched = random.uniform(70, 100, (200, 2)), ["train.init=source", "train.lr=1e-12"]
    assert trained("tuned", older, *untouched) == 0
    source, tuned = (bench.load_generator(f"{name}/runs/projection/seed-0").train() for name in ("source", "tuned"))
    latents, conditions = torch.randn(16, 8), 70 + 30 * torch.rand(16, 2)
    assert torch.allclose(tuned(latents, conditions), source(latents, conditions), atol=1e-4)
    assert not torch.allclose(tuned(latents, conditions - 50), source(latents, conditions), atol=1e-2)

    assert command("sample", "tuned/runs/projection/seed-0", "--count", 200, "--out", "fakes.npz") == 0
    again, stored = scored(capsys, "fakes.npz"), bench.load_results("tuned")
    assert again["cfid"] == pytest.approx(stored["cfid"].item(), rel=1e-4)
    assert "of another magnitude" in refusal(capsys, trained("days", 365 * older, *untouched))
    assert not Path("days/manifest.json").exists()
