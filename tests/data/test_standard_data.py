"""The standard datasets, from small files in their official formats."""

import gzip
import hashlib
import http.server
import pickle
import re
import shutil
import socket
import struct
import threading
import urllib.error
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import torchvision

from bench.common.errors import BadInput
from bench.config.dataset_settings import DatasetSettings
from bench.data.prepare import load_dataset
from bench.data.readers import standard_datasets

PIXELS = np.random.default_rng(0).integers(256, size=(20, 32, 32, 3), dtype=np.uint8)
LABELS = np.arange(20) % 10
DEBIAN_FASHION = Path("/usr/share/datasets/fashion-mnist")


def load(name, path=None, **settings):
    return load_dataset(DatasetSettings(name=name, path=path and str(Path(path).resolve()), **settings))


def md5(path):
    return hashlib.md5(Path(path).read_bytes()).hexdigest()


@pytest.mark.parametrize(("name", "key"), [("cifar10", "labels"), ("cifar100", "fine_labels")])
def test_cifar_batches_packed_or_not(name, key, monkeypatch):
    kind = getattr(torchvision.datasets, name.upper())
    folder, names = Path(kind.base_folder), [f"class {index}" for index in range(10)]
    folder.mkdir()
    # Each row is the red plane, then the green, then the blue.
    batch = {"data": PIXELS.transpose(0, 3, 1, 2).reshape(20, 3072), key: LABELS.tolist()}
    for file, _ in kind.train_list + kind.test_list:
        (folder / file).write_bytes(pickle.dumps(batch, protocol=2))
    (folder / kind.meta["filename"]).write_bytes(pickle.dumps({kind.meta["key"]: names}, protocol=2))
    with pytest.raises(BadInput, match="does not hold CIFAR"):  # only files with the official MD5 are unpickled
        load(name, folder)

    for listing in ("train_list", "test_list"):
        monkeypatch.setattr(kind, listing, [[file, md5(folder / file)] for file, _ in getattr(kind, listing)])
    monkeypatch.setitem(kind.meta, "md5", md5(folder / kind.meta["filename"]))
    dataset = load(name, folder)
    assert dataset.class_names == names and len(dataset.train) == 20 * len(kind.train_list)
    assert np.array_equal(dataset.test.images, PIXELS) and np.array_equal(dataset.test.labels, LABELS)

    archive = shutil.make_archive(f"packed/{kind.filename.removesuffix('.tar.gz')}", "gztar", ".", folder)
    monkeypatch.setattr(kind, "tgz_md5", md5(archive))
    assert load(name, archive).fingerprint == dataset.fingerprint


def test_svhn_calls_its_zero_ten(monkeypatch):
    for split in ("train", "test"):
        file = f"{split}_32x32.mat"
        scipy.io.savemat(file, {"X": np.moveaxis(PIXELS, 0, 3), "y": np.where(LABELS, LABELS, 10)[:, None]})
        monkeypatch.setitem(torchvision.datasets.SVHN.split_list, split, ["", file, md5(file)])
    dataset = load("svhn", ".")
    assert np.array_equal(dataset.train.images, PIXELS) and np.array_equal(dataset.train.labels, LABELS)


@pytest.mark.parametrize(("folder", "suffix"), [("debian", ".gz"), ("torchvision/MNIST/raw", "")])
def test_idx_files(folder, suffix):
    Path(folder).mkdir(parents=True)
    for split in ("train", "t10k"):
        contents = {
            "images-idx3": struct.pack(">4I", 2051, 20, 32, 32) + PIXELS[..., 0].tobytes(),
            "labels-idx1": struct.pack(">2I", 2049, 20) + bytes(LABELS.tolist()),
        }
        for kind, content in contents.items():
            Path(folder, f"{split}-{kind}-ubyte{suffix}").write_bytes(gzip.compress(content) if suffix else content)
    dataset = load("mnist", folder.partition("/")[0])
    assert np.array_equal(dataset.train.images, PIXELS[..., :1]) and np.array_equal(dataset.test.labels, LABELS)


def test_a_failed_download_gives_the_remedy(monkeypatch):
    def offline(*_, **__):
        raise urllib.error.URLError("no network")

    monkeypatch.setattr(torchvision.datasets.cifar, "download_and_extract_archive", offline)
    with pytest.raises(BadInput, match=r"could not be downloaded.*set dataset\.path"):
        load("cifar10")


@pytest.fixture
def stalling_server(monkeypatch):
    """The address of a local server that sends the start of a file, or nothing at all, and then waits."""
    finished = threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if "midway" in self.path:
                self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 1000\r\n\r\nstart")
            finished.wait(20)

    monkeypatch.setenv("no_proxy", "*")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        finished.set()
        server.shutdown()


@pytest.mark.parametrize("name", ["cifar10", "mnist"])
@pytest.mark.parametrize("stall", ["at-once", "midway"])
def test_a_stalled_download_times_out_with_its_cause(name, stall, stalling_server, monkeypatch, capsys):
    monkeypatch.setattr(standard_datasets, "DOWNLOAD_TIMEOUT", 0.2)
    monkeypatch.setattr(torchvision.datasets.CIFAR10, "url", f"{stalling_server}/{stall}")
    monkeypatch.setattr(torchvision.datasets.MNIST, "mirrors", [f"{stalling_server}/{stall}/"])
    with pytest.raises(BadInput, match=r"not be downloaded.*timed out after 0\.2 s without data.*set dataset\.path"):
        load(name)
    assert re.match(r"Downloading .* To avoid this, set dataset\.path", capsys.readouterr().err)
    assert socket.getdefaulttimeout() is None


@pytest.mark.slow
@pytest.mark.skipif(not DEBIAN_FASHION.exists(), reason="needs Debian's dataset-fashion-mnist")
def test_debians_fashion_mnist_works_as_it_is():
    dataset = load("fashion_mnist", DEBIAN_FASHION, resolution=16)
    assert dataset.train.images.shape == (60_000, 16, 16, 1)
    assert np.bincount(dataset.test.labels).tolist() == [1000] * 10
    assert dataset.class_names[dataset.train.labels[0]] == "Ankle boot"
