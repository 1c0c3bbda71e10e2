"""What lets a large dataset start quickly, tested on small ones."""

import json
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
from bench.data import cache, conversion, sources
from bench.data.prepare import load_dataset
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
    stamp, hashed, checksum = cache.file_stamp(file), [], cache._checksum
    content = bytearray(file.read_bytes())
    content[-1] ^= 1
    file.write_bytes(content)
    with monkeypatch.context() as patch:  # as when a disk decays, which changes no time
        true_stamp = cache.file_stamp
        patch.setattr(cache, "file_stamp", lambda each: stamp if each == file else true_stamp(each))
        patch.setattr(cache, "_checksum", lambda each, progress: hashed.append(each.name) or checksum(each, progress))
        images = load_dataset(photos).train.images
    assert hashed and not any("images" in name for name in hashed)
    assert np.array_equal(images[:-1], sound[:-1])
    for read in (lambda: images[-1], lambda: images[[[0, 19]]], lambda: images[5:, 0], lambda: list(images)):
        with pytest.raises(Damaged, match="image 19 is damaged"):
            read()
    assert np.array_equal(load_dataset(photos).train.images[:], sound)


def test_an_earlier_releases_cache_gains_its_checksums_without_the_source_being_read(photos, monkeypatch):
    expected = load_dataset(photos).train.images.checksums
    [record_file] = cache_root().glob("sources/*")
    record = cache.CacheRecord.load(record_file)
    record.stamps, record.checksums = (
        {},
        {name: each for name, each in record.checksums.items() if "checks" not in name},
    )
    record.save(record_file)
    for file in record.folder.glob("*checksums*"):
        file.unlink()
    monkeypatch.setattr("bench.data.prepare._prepare", None)
    assert np.array_equal(load_dataset(photos).train.images.checksums, expected)
    assert len(json.loads(record_file.read_text())["record"]["stamps"]) == 2


def test_in_a_large_folder_a_removed_image_or_an_edited_table_is_still_noticed(photos, monkeypatch):
    monkeypatch.setattr(sources, "STAMPED_FILES", 1)
    Path("photos/notes.csv").write_text("a")
    keys = [sources.source_key(photos), sources.source_key(photos)]
    for change in (Path("photos/dog/3.png").unlink, lambda: Path("photos/notes.csv").write_text("ab")):
        change()
        keys.append(sources.source_key(photos))
    assert keys[0] == keys[1] and len(set(keys)) == 3


def test_the_next_batch_is_fetched_ahead_and_is_the_same(monkeypatch):
    spec, steps = tiny_spec(batch_size=300), [0, 1, 2, 3, 9, 1]
    plain = batches.Batches(digits().train, kind_of(digits()), spec, CPU)
    monkeypatch.setattr(batches, "PREFETCHED_BYTES", 0)
    ahead = batches.Batches(digits().train, kind_of(digits()), spec, CPU)
    for step in steps:
        torch.testing.assert_close(ahead.draw(step).inputs, plain.draw(step).inputs, rtol=0, atol=0)
    monkeypatch.setattr(ahead, "_pixels", None)
    assert ahead.draw(2).inputs.real.equal(plain.draw(2).inputs.real)
