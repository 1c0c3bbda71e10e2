"""Damage in the cache never changes a dataset, and a hostile archive is refused at once."""

import gzip
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from made_up_data import assert_read, load, scatter, table

from bench.common.errors import BadInput, Damaged
from bench.data import cache, conversion
from bench.data.dataset import Dataset
from bench.data.readers import label_tables


@pytest.fixture(autouse=True)
def own_cache(monkeypatch):
    monkeypatch.setenv("CGAN_BENCH_CACHE", str(Path("cache").resolve()))


@pytest.fixture
def prepared():
    table("metadata.csv", ("file", "label"), [*scatter("{n}.png"), ("lost.png", "auk")])  # it gives a warning
    return load()


def cached_files():
    return {file: file.read_bytes() for file in sorted(Path("cache").rglob("*")) if file.is_file()}


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=80)
@given(st.data())
def test_any_damage_is_mended_to_the_same_bits(prepared, data):
    before = cached_files()
    file = data.draw(st.sampled_from(list(before)))
    content, at = before[file], data.draw(st.integers(0, len(before[file]) - 2))
    flipped = content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]
    file.unlink()
    if (damaged := data.draw(st.sampled_from([flipped, content[:at], b"", content + b"0", None]))) is not None:
        file.write_bytes(damaged)
    assert load().warnings == prepared.warnings != []
    mended = cached_files()
    assert mended.keys() == before.keys()
    assert all(mended[file] == before[file] for file in before if "sources" not in file.parts)  # a record holds times


def test_a_record_of_another_source_is_not_believed(prepared):
    [record] = Path("cache/sources").iterdir()
    load(classes=2)
    [other] = set(Path("cache/sources").iterdir()) - {record}
    other.replace(record)
    assert load().fingerprint == prepared.fingerprint


def test_what_cannot_be_mended_to_the_same_bits_stops_with_its_name(prepared, monkeypatch):
    (prepared.folder / "test-labels.npy").write_bytes(b"\x93NUMPY")
    with pytest.raises(Damaged, match=r"test-labels\.npy"):
        Dataset.open(prepared.folder)
    monkeypatch.setattr(conversion, "fit", lambda pixels, _: pixels // 2)  # as another JPEG library might
    with pytest.raises(Damaged, match=r"test-labels\.npy.*different images"):
        load()


def test_opening_maps_the_images_read_only(prepared):
    images = Dataset.open(prepared.folder).train.images
    assert isinstance(images.base, np.memmap) and not images.flags.writeable


def test_a_reading_by_an_earlier_version_of_the_readers_is_not_served(monkeypatch):
    table("labels.csv", ("file", "label"), scatter("{n}.png"))
    with monkeypatch.context() as earlier:
        earlier.setattr(cache, "READER_VERSION", 1)
        earlier.setattr(label_tables, "_clean", str.upper)
        assert load(labels="labels.csv").class_names == ["AUK", "EMU", "JAY"]
    assert_read(load(labels="labels.csv"), 4, 2)


def write_header_bomb(kind, mebibytes):
    header = tarfile.TarInfo("name")
    header.type, header.size = kind, mebibytes * 2**20
    Path("bomb.tar.gz").write_bytes(
        gzip.compress(header.tobuf(tarfile.GNU_FORMAT)) + gzip.compress(b"a" * 2**20) * mebibytes
    )


@pytest.mark.parametrize("kind", [tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK, tarfile.XHDTYPE, tarfile.XGLTYPE])
def test_an_enormous_tar_header_is_refused(kind):
    write_header_bomb(kind, 2)
    with pytest.raises(BadInput, match="name or header is longer than 32 KiB, the limit"):
        load("bomb.tar.gz")


@pytest.mark.parametrize("kind", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_an_ordinary_long_name_is_read(kind):
    scatter("{c}/" + "long " * 40 + "{n}.png")
    with tarfile.open("long.tar", "w", format=kind) as archive:
        archive.add("data")
    assert load("long.tar").fingerprint == load().fingerprint


@pytest.mark.skipif(sys.platform != "linux", reason="needs ulimit -v")
def test_a_header_of_4_gib_is_refused_in_2_gb_of_memory():
    write_header_bomb(tarfile.GNUTYPE_LONGNAME, 4096)
    capped = ["bash", "-c", 'ulimit -v 2000000; exec "$0" -m bench.dataset bomb.tar.gz', sys.executable]
    environment = os.environ | {"PYTHONPATH": str(ROOT), "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(capped, env=environment, capture_output=True, text=True)
    assert done.returncode == 2 and "the limit" in done.stderr
