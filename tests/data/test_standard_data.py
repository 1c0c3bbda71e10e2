"""The standard datasets, from small files in their official formats."""

import gzip
import hashlib
import http.server
import io
import pickle
import shutil
import struct
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.io
import torchvision
from made_up_data import encoded, put
from PIL import Image

from bench.common.errors import BadInput
from bench.config.dataset_settings import DatasetSettings
from bench.data import download
from bench.data.prepare import dataset_title, is_at_hand, load_dataset
from bench.data.readers import standard

PIXELS = np.random.default_rng(0).integers(256, size=(20, 32, 32, 3), dtype=np.uint8)
LABELS = np.arange(20) % 10
CIFAR_NAMES = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]
DEBIAN_FASHION = Path("/usr/share/datasets/fashion-mnist")


def load(name, path=None, **settings):
    return load_dataset(
        DatasetSettings(name=name, path=path and str(Path(path).resolve()), **{"order": "source"} | settings)
    )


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


@pytest.fixture
def small_cifar(monkeypatch):
    """Twenty images for each split pass for CIFAR-10. Returns the bytes of their official archive."""
    kind, original = torchvision.datasets.CIFAR10, standard.ORIGINALS["cifar10"]
    splits = {"train": (PIXELS, LABELS), "test": (255 - PIXELS, LABELS[::-1])}
    folder = Path(kind.base_folder)
    folder.mkdir()
    for split, (images, labels) in splits.items():
        batch = {"data": images.transpose(0, 3, 1, 2).reshape(20, 3072), "labels": labels.tolist()}
        (folder / split).write_bytes(pickle.dumps(batch))
        monkeypatch.setattr(kind, f"{split}_list", [[split, md5(folder / split)]])
        for number, (image, label) in enumerate(zip(images, labels, strict=True)):
            put(f"{split}/{CIFAR_NAMES[label]}/{99 - number}.png", encoded(image))
    (folder / "batches.meta").write_bytes(pickle.dumps({"label_names": CIFAR_NAMES}))
    monkeypatch.setitem(kind.meta, "md5", md5(folder / "batches.meta"))
    archive = shutil.make_archive("official/cifar-10-python", "gztar", ".", folder)
    monkeypatch.setattr(kind, "tgz_md5", md5(archive))
    small = original._replace(digest=standard.content_digest(splits.values()), sizes=(20, 20))
    monkeypatch.setitem(standard.ORIGINALS, "cifar10", small)
    return Path(archive).read_bytes()


@pytest.mark.parametrize("keys", [{}, {"resolution": 16, "derive": "rotation"}, {"classes": ["dog", "cat"]}])
def test_class_folders_give_the_dataset_of_the_official_archive(small_cifar, keys):
    official = load("cifar10", "official", order="content", **keys)
    assert load("cifar10", "data", order="content", **keys).fingerprint == official.fingerprint
    for folder in list(Path("data").glob("*/*")):
        folder.rename(folder.with_name(str(CIFAR_NAMES.index(folder.name))))
    packed = shutil.make_archive("numbered", "zip", "data")
    assert load("cifar10", packed, order="content", **keys).fingerprint == official.fingerprint


def jpeg_saved_as_png():
    for file in Path("data").rglob("*.png"):
        Image.open(io.BytesIO(encoded(np.asarray(Image.open(file)), "JPEG", quality=100))).save(file)


def swap(first, second):
    first, second = Path("data", first), Path("data", second)
    content = first.read_bytes()
    first.write_bytes(second.read_bytes())
    second.write_bytes(content)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (jpeg_saved_as_png, "pixels or labels differ"),
        (lambda: swap("train/airplane/99.png", "train/automobile/98.png"), "pixels or labels differ"),
        (lambda: swap("train/airplane/99.png", "test/airplane/80.png"), "pixels or labels differ"),
        (Path("data/train/airplane/99.png").unlink, "19 training and 20 test images"),
        (lambda: put("train/airplane/99.png", encoded(PIXELS[0, :16])), "pixels or labels differ"),
    ],
)
def test_a_copy_that_differs_is_not_cifar(small_cifar, change, cause):
    change()
    with pytest.raises(BadInput, match=rf"cannot be read as CIFAR-10: .*{cause}.*set dataset\.name to custom"):
        load("cifar10", "data")


def test_custom_data_never_bears_a_standard_datasets_bare_name():
    titles = {
        ("copies/CIFAR-10", None): "CIFAR-10 (unverified copy)",
        ("cifar100.tar.gz", None): "cifar100 (unverified copy)",
        ("photos", "CIFAR-10"): "CIFAR-10 (unverified copy)",
        ("cifar10", "CIFAR-10 (JPEG copy)"): "CIFAR-10 (JPEG copy)",
    }
    for (path, title), expected in titles.items():
        assert dataset_title(DatasetSettings(name="custom", path=path, title=title)) == expected
    assert dataset_title(DatasetSettings(name="cifar10", path="cifar10")) == "CIFAR-10"


@pytest.fixture
def server(small_cifar, monkeypatch):
    """A local server for the archive. It sends `most` bytes a request, and logs the offset that each asked for."""
    state = SimpleNamespace(content=small_cifar, most=len(small_cifar), ranges=True, stalls=False, starts=[])
    finished = threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            state.starts.append(int(self.headers["Range"].strip("bytes=-")))
            rest = state.content[state.starts[-1] * state.ranges :]
            status = 416 if not rest else 206 if state.ranges else 200
            self.wfile.write(
                f"HTTP/1.0 {status} -\r\nContent-Length: {len(rest)}\r\n\r\n".encode() + rest[: state.most]
            )
            finished.wait(20 * state.stalls)

    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("CGAN_BENCH_CACHE", "cache")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,)).start()
        state.url = f"http://127.0.0.1:{running.server_port}/"
        monkeypatch.setattr(torchvision.datasets.CIFAR10, "url", state.url)
        yield state
        finished.set()
        running.shutdown()


@pytest.mark.parametrize("ranges", [True, False])
def test_a_download_survives_an_interruption_and_serves_every_resolution(server, ranges):
    server.most = 1000
    with pytest.raises(BadInput, match=r"not be downloaded.*closed early.*again to continue.*set dataset\.path"):
        load("cifar10")
    server.most, server.ranges = len(server.content), ranges
    assert not is_at_hand(settings := DatasetSettings(name="cifar10", order="source"))
    assert np.array_equal(load_dataset(settings).train.images, PIXELS) and is_at_hand(settings)
    assert load("cifar10", resolution=16).resolution == 16
    assert server.starts == [0, 1000, 2000]


def test_a_damaged_download_is_fetched_again_and_a_wrong_one_is_never_opened(server):
    load("cifar10")
    [file] = Path("cache/downloads/cifar10").iterdir()
    file.write_bytes(server.content[::-1])
    assert load("cifar10", resolution=16).resolution == 16
    file.unlink()
    server.content = b"<html>Sign in to this network</html>"
    with pytest.raises(BadInput, match="is not the official file"):
        load("cifar10", resolution=8)


@pytest.mark.parametrize("name", ["cifar10", "mnist", "svhn"])
def test_a_stalled_download_times_out_with_its_cause(name, server, monkeypatch):
    server.most, server.stalls = 5, True
    monkeypatch.setattr(download, "TIMEOUT", 0.1)
    monkeypatch.setattr(torchvision.datasets.MNIST, "mirrors", [server.url])
    monkeypatch.setitem(torchvision.datasets.SVHN.split_list, "train", [server.url, "train_32x32.mat", ""])
    with pytest.raises(BadInput, match=r"not be downloaded.*timed out.*set dataset\.path"):
        load(name)


@pytest.mark.slow
@pytest.mark.skipif(not DEBIAN_FASHION.exists(), reason="needs Debian's dataset-fashion-mnist")
def test_debians_fashion_mnist_works_as_it_is():
    dataset = load("fashion_mnist", DEBIAN_FASHION, resolution=16)
    assert dataset.train.images.shape == (60_000, 16, 16, 1)
    assert np.bincount(dataset.test.labels).tolist() == [1000] * 10
    assert dataset.class_names[dataset.train.labels[0]] == "Ankle boot"
