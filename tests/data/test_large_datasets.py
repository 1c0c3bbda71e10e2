"""What lets a large dataset start quickly, tested on small ones."""

from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import digits, tiny_spec, write_classes

from bench.common.errors import BadInput, Damaged
from bench.common.files import cache_root
from bench.common.randomness import CPU
from bench.conditions.registry import kind_of
from bench.config.dataset_settings import DatasetSettings
from bench.data import cache, conversion
from bench.data.prepare import load_dataset
from bench.data.readers import files
from bench.training import batches


@pytest.fixture
def photos(monkeypatch):
    monkeypatch.setenv("CGAN_BENCH_CACHE", "cache")
    folder = write_classes("photos", {"cat": 12, "dog": 12}, side=12)
    return DatasetSettings(name="custom", path=str(folder.resolve()), resolution=8)


def test_several_processes_give_the_same_dataset_and_the_same_errors(photos, monkeypatch, capsys):
    alone, printed = load_dataset(photos), capsys.readouterr().err
    monkeypatch.setenv("CGAN_BENCH_CACHE", "other")
    monkeypatch.setattr(conversion, "FEW_IMAGES", 0)
    monkeypatch.setattr(conversion, "CHUNK_IMAGES", 2)
    assert load_dataset(photos).fingerprint == alone.fingerprint and capsys.readouterr().err == printed
    for name in ("cat/0.png", "dog/7.png"):
        Path("photos", name).write_bytes(b"")
    with pytest.raises(BadInput, match=r"2 empty: cat/0\.png, dog/7\.png"):
        load_dataset(photos)


def test_untouched_images_are_not_hashed_again_and_yet_a_flipped_bit_is_never_read(photos, monkeypatch):
    sound = np.array(load_dataset(photos).train.images)
    [file] = cache_root().glob("data/*/train-images.npy")
    stamp, hashed, checksum = cache.file_stamp(file), [], cache.file_sha256
    content = bytearray(file.read_bytes())
    content[-1] ^= 1
    file.write_bytes(content)
    with monkeypatch.context() as patch:  # as when a disk decays, which changes no time
        true_stamp = cache.file_stamp
        patch.setattr(cache, "file_stamp", lambda each: stamp if each == file else true_stamp(each))
        patch.setattr(cache, "file_sha256", lambda each: hashed.append(each.name) or checksum(each))
        images = load_dataset(photos).train.images
    assert hashed and not any("images" in name for name in hashed)
    assert np.array_equal(images[:-1], sound[:-1])
    for read in (lambda: images[-1], lambda: images[[[0, 19]]], lambda: images[5:, 0], lambda: list(images)):
        with pytest.raises(Damaged, match="image 19 is damaged"):
            read()
    assert np.array_equal(load_dataset(photos).train.images[:], sound)


def test_any_changed_file_gives_another_cache_key_and_a_key_that_leaves_the_arrays_alone_does_not(photos):
    Path("photos/notes.csv").write_text("a")
    keys = [cache.source_key(photos)]
    assert cache.source_key(photos.model_copy(update={"symmetric": False, "title": "Pets"})) == keys[0]
    for file in sorted(Path("photos").rglob("*.*")):
        file.write_bytes(file.read_bytes() + b"0")
        keys.append(cache.source_key(photos))
    Path("photos/dog/3.png").unlink()
    assert len({*keys, cache.source_key(photos)}) == len(keys) + 1


def test_the_next_batch_is_fetched_ahead_and_is_the_same(monkeypatch):
    spec, steps = tiny_spec(batch_size=300), [0, 1, 2, 3, 9, 1]
    plain = batches.Batches(digits().train, kind_of(digits()), spec, CPU)
    monkeypatch.setattr(batches, "PREFETCHED_BYTES", 0)
    ahead = batches.Batches(digits().train, kind_of(digits()), spec, CPU)
    for step in steps:
        torch.testing.assert_close(ahead.draw(step).inputs, plain.draw(step).inputs, rtol=0, atol=0)
    monkeypatch.setattr(ahead, "_pixels", None)
    assert ahead.draw(2).inputs.real.equal(plain.draw(2).inputs.real)


def test_a_file_that_fails_to_be_read_late_stops_several_processes(photos, monkeypatch):
    monkeypatch.setattr(conversion, "FEW_IMAGES", 0)
    monkeypatch.setattr(conversion, "CHUNK_IMAGES", 1)
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 2000)
    Path("photos/dog/9.png").write_bytes(bytes(2001))
    with pytest.raises(BadInput, match=r"dog/9\.png: larger than"):
        load_dataset(photos)
