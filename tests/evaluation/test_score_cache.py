"""What scoring keeps in the cache is computed once, and no damage to it changes a score."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import ROOT, digits
from test_scores import score

from bench.common.errors import Damaged
from bench.common.randomness import CPU
from bench.common.tensor_files import load_tensors
from bench.config.dataset_settings import DatasetSettings
from bench.config.settings import EvalSettings, JudgeSettings
from bench.data.prepare import load_dataset
from bench.evaluation.classifier import obtain_classifier
from bench.evaluation.real_images import RealImages
from bench.evaluation.scorer import Scorer
from bench.metrics import frechet
from benchmarks.scoring import RandomFeatures, ScoringSize, synthetic_scorer, time_scoring

SIZE = ScoringSize(classes=3, fakes=20, dimensions=12, reals=30)
JUDGE = JudgeSettings(width=2, steps=3)


def flip_a_bit(content, random):
    changed = bytearray(content)
    changed[random.integers(len(changed))] ^= 1 << int(random.integers(7))
    return bytes(changed)


DAMAGE = {
    "truncated": lambda content, random: content[: random.integers(1, len(content))],
    "emptied": lambda content, random: b"",
    "zeroed": lambda content, random: bytes(len(content)),
    "garbled": lambda content, random: random.bytes(len(content)),
    "one bit": flip_a_bit,
    "halves swapped": lambda content, random: content[len(content) // 2 :] + content[: len(content) // 2],
    "read as integers": lambda content, random: re.sub(rb'"F(32|64)"', rb'"I\1"', content, count=1),
}


@pytest.fixture(autouse=True)
def own_cache(monkeypatch):
    digits()  # which stays in the shared one
    monkeypatch.setenv("CGAN_BENCH_CACHE", "cache")


def scores(size=SIZE, metrics=("fid", "intra_fid", "recall", "memorisation")):
    """By a new scorer, as each run has."""
    scorer, _, fakes = synthetic_scorer(size)
    return score(scorer, fakes.images, fakes.labels, metrics)


def cached_files():
    return {file: file.read_bytes() for file in sorted(Path("cache").rglob("*")) if file.is_file()}


@pytest.mark.parametrize("wide", [512, 5])
@pytest.mark.parametrize(("fakes", "reals"), [(20, 30), (30, 20), (3, 30), (30, 3), (3, 4)])
def test_cached_and_fresh_scores_have_the_same_bits_and_are_those_of_the_features(fakes, reals, wide, monkeypatch):
    monkeypatch.setattr(frechet, "WIDE", wide)
    monkeypatch.setattr(frechet, "CHUNK", 16)
    size = SIZE._replace(fakes=fakes, reals=reals)
    fresh = scores(size)
    assert scores(size) == fresh
    scorer, network, samples = synthetic_scorer(size)
    fake, real = (network(torch.tensor(split.images))[0] for split in (samples, scorer.dataset.train))
    plain = [frechet.frechet_distance(fake[label::3], real[label::3]) for label in range(3)]
    tolerance = 0 if wide == 512 else 1e-7
    assert fresh["intra_fid_per_class"] == pytest.approx(plain, rel=tolerance, abs=0)
    assert fresh["fid"] == pytest.approx(frechet.frechet_distance(fake, real), rel=tolerance, abs=0)


def test_a_later_checkpoint_reads_no_real_feature_and_factorises_nothing(monkeypatch):
    monkeypatch.setattr(frechet, "WIDE", 5)
    first = scores(metrics=["fid", "intra_fid"])
    monkeypatch.delattr(RealImages, "_chunks")
    monkeypatch.delattr(torch.linalg, "eigh")
    assert scores(metrics=["fid", "intra_fid"]) == first


def test_statistics_are_not_shared_between_thread_counts_which_may_round_differently():
    scores()
    torch.set_num_threads(2)
    scores()
    assert len(list(Path("cache/statistics").glob("*/all-*"))) == 2


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_features_and_statistics_are_rebuilt_to_the_same_bits(damage):
    sound, files, random = scores(), cached_files(), np.random.default_rng(0)
    assert {file.suffix for file in files} == {".features", ".safetensors"}
    for file, content in files.items():
        file.write_bytes(DAMAGE[damage](content, random))
        assert scores() == sound
        assert cached_files() == files


def test_features_that_would_come_back_different_stop_with_the_files_name(monkeypatch):
    scores(metrics=["recall"])
    [file] = Path("cache/features").iterdir()
    file.write_bytes(b"")
    forward = RandomFeatures.forward
    monkeypatch.setattr(RandomFeatures, "forward", lambda *given: [1.000001 * part for part in forward(*given)])
    with pytest.raises(Damaged, match=file.name):
        scores(metrics=["recall"])
    assert list(Path("cache/features").iterdir()) == [file]
    file.unlink()  # as the message says
    assert scores(metrics=["recall"])["recall"] > 0


def judge():
    return obtain_classifier(digits(), JUDGE, Path("kept.safetensors"), CPU)


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_judge_is_trained_again_to_the_same_bits(damage):
    sound, files = judge().description, cached_files()
    [file] = Path("cache/judges").glob("*.safetensors")
    file.write_bytes(DAMAGE[damage](files[file], np.random.default_rng(0)))
    assert file.read_bytes() != files[file]
    assert judge().description == sound
    assert cached_files() == files


@pytest.mark.parametrize("cause", ["it trains differently", "its hash is lost"])
def test_a_judge_that_cannot_be_shown_to_be_the_same_stops_with_the_files_name(cause, monkeypatch):
    judge()
    [file] = Path("cache/judges").glob("*.safetensors")
    file.write_bytes(b"")
    if cause == "its hash is lost":
        file.with_suffix(".sha256").unlink()
    else:
        monkeypatch.setattr("bench.evaluation.classifier.PEAK_LR", 0.2001)
    with pytest.raises(Damaged, match=file.name):
        judge()
    file.unlink()  # as the message says
    assert judge().description == judge().description


def test_a_judge_that_an_earlier_release_cached_is_used(monkeypatch):
    """On a GPU a retrained one would differ, and new folders could not be compared with old ones."""
    [stored] = (ROOT / "tests/format_1").glob("judge-*")
    description = load_tensors(stored)[1]
    Path("cache/judges").mkdir(parents=True)
    shutil.copy(stored, Path("cache/judges", stored.name.removeprefix("judge-")))
    monkeypatch.delattr("bench.evaluation.classifier.train_classifier")
    settings = JudgeSettings(**{key: description[key] for key in JudgeSettings.model_fields})
    dataset = load_dataset(DatasetSettings(name="digits", order="source"))
    assert obtain_classifier(dataset, settings, Path("kept.safetensors"), CPU).description == description


def test_a_folders_damaged_judge_is_named_and_the_caches_is_used(capsys):
    sound = judge().description
    Path("kept.safetensors").write_bytes(b"")
    assert judge().description == sound
    assert "kept.safetensors is damaged" in capsys.readouterr().err


@pytest.mark.filterwarnings("error")
def test_read_only_images_draw_no_warning_from_torch():
    assert not digits().train.images.flags.writeable
    torch.set_warn_always(True)  # or only the first test to cause it would hear it
    try:
        scorer = Scorer(digits(), EvalSettings(features="judge", judge=JUDGE), judge(), None, CPU)
        assert scorer.score_real(["fid", "memorisation"])["fid"] >= 0
    finally:
        torch.set_warn_always(False)


@pytest.mark.slow
def test_memory_does_not_grow_with_the_real_images():
    few, many = (time_scoring(1, ScoringSize(40, 4, 256, reals)).peak_bytes for reals in (500, 10_000))
    assert many - few < 200e6  # the features of the many fill 410 MB
