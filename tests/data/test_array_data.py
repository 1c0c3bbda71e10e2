""".npz and Parquet files."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from made_up_data import BIRDS, assert_read, encoded, load, stack

from bench.common.errors import BadInput


@pytest.mark.parametrize(
    ("names", "keys"),
    [
        (("x_train", "y_train", "x_test", "y_test"), {}),
        (("train_images", "train_labels", "val_images", "val_labels"), {}),
        (("trainX", "trainY", "testX", "testY"), {}),
        (("X_train", "species_train", "X_valid", "species_valid"), {}),
        (("a", "b", "c", "d"), {"train": "a", "test": "c"}),
        (("a", "b", "c", "d"), {"train": "a", "test": "c", "labels": ["b", "d"]}),
        (("a", "b", "c", "d"), {"train": ["a", "b"], "test": ["c", "d"]}),
    ],
)
def test_arrays_are_found_by_their_names_or_by_keys(names, keys):
    np.savez_compressed("data.npz", **dict(zip(names, (*stack(6), *stack(3)), strict=True)))
    assert_read(load("data.npz", **keys), 6, 3, "012")


def test_the_order_of_an_arrays_axes_and_bytes_does_not_matter():
    images, labels = stack(6)
    np.savez("plain.npz", images, labels)
    np.savez("first.npz", x=images.transpose(0, 3, 1, 2), y=labels[:, None])
    np.savez("fortran.npz", images=np.asfortranarray(images).astype(">u2"), labels=labels, notes=np.array([{}]))
    assert_read(load("plain.npz"), 4, 2, "012")
    assert len({load(file).fingerprint for file in Path().glob("*.npz")}) == 1


def test_labels_in_bytes_are_utf_8():
    images, labels = stack(6)
    np.savez("data.npz", images=images, labels=np.array(["auk", "émeu", "鴉"]).astype(object)[labels].astype(str))
    np.savez("bytes.npz", images=images, labels=np.char.encode(np.load("data.npz")["labels"]))
    assert_read(load("bytes.npz"), 4, 2, ["auk", "émeu", "鴉"])


def test_test_is_preferred_to_val_unless_it_has_no_labels(capsys):
    arrays = {}
    for split, count in {"train": 6, "val": 2, "test": 3}.items():
        arrays[f"{split}_images"], arrays[f"{split}_labels"] = stack(count)
    np.savez("data.npz", **arrays)
    assert_read(load("data.npz"), 6, 3, "012")
    assert "val_images is not used" in capsys.readouterr().err
    np.savez("data.npz", **arrays | {"test_labels": np.full(9, -1)})
    assert_read(load("data.npz"), 6, 2, "012")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (lambda x, y: (x,), "no array clearly holds the labels"),
        (lambda x, y: (x, y, y[::-1]), "no array clearly holds the labels"),
        (lambda x, y: (x, x, y, y), "which array holds the images is unclear"),
        (lambda x, y: (x.reshape(18, -1), y), "no array has the shape of images"),
    ],
)
def test_a_refused_npz_has_its_arrays_listed(arrays, message):
    np.savez("data.npz", *arrays(*stack(6)))
    with pytest.raises(BadInput, match=rf"{message}.*Its arrays: arr_0 \(18, .*\) uint8"):
        load("data.npz")


def write_parquet(name, count, labelled=True, columns=("label",), names=BIRDS[::-1]):
    pyarrow = pytest.importorskip("pyarrow")
    parquet = pytest.importorskip("pyarrow.parquet")
    images, labels = stack(count)
    cells = {"img": [{"bytes": encoded(image), "path": None} for image in images]}
    cells |= dict.fromkeys(columns, labels if labelled else np.full(len(labels), -1))
    features = {column: {"_type": "ClassLabel", "names": names} for column in columns}
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    parquet.write_table(pyarrow.table(cells, metadata=metadata), name, row_group_size=4)


def test_the_hubs_parquet_files_need_no_keys():
    for shard in (0, 1):
        write_parquet(f"data/data/train-0000{shard}-of-00002.parquet", 4)
    write_parquet("data/data/validation-00000-of-00001.parquet", 3)
    write_parquet("data/data/test-00000-of-00001.parquet", 2, labelled=False)
    assert_read(dataset := load(), 8, 3, BIRDS[::-1])
    assert not dataset.warnings
    assert_read(load("data/data/train-00000-of-00002.parquet"), 2, 2, BIRDS[::-1])
    Path("data/data/train-00001-of-00002.parquet").unlink()
    assert "only 1 of the 2 files of data/train" in load().warnings[0]


def test_minus_one_in_parquet_is_no_label_only_where_the_classes_have_names():
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    images, labels = stack(8)
    labels[18:] = -1
    cells = {"image": list(map(encoded, images)), "label": labels}
    metadata = {"huggingface": json.dumps({"info": {"features": {"label": {"names": ["0", "1", "2"]}}}})}
    parquet.write_table(pyarrow.table(cells, metadata=metadata), "named.parquet")
    assert_read(dataset := load("named.parquet"), 4, 2, "012")
    assert "6 images with no label" in dataset.warnings[0]
    parquet.write_table(pyarrow.table(cells), "bare.parquet")
    with pytest.raises(BadInput, match=r"bare\.parquet\[23\] → -1"):
        load("bare.parquet")
    assert load("bare.parquet", classes=[0, 1, 2]).fingerprint == dataset.fingerprint
    with pytest.raises(BadInput, match="Parquet files hold their own labels"):
        load("named.parquet", labels="other.csv")


def test_label_column_names_an_array_and_is_never_ignored():
    images, labels = stack(6)
    np.savez("data.npz", images=images, labels=labels % 2, fine=labels)
    assert_read(load("data.npz", label_column="fine"), 4, 2, "012")
    with pytest.raises(BadInput, match="no array clearly holds the labels"):
        load("data.npz", label_column="finer")


def test_labels_that_are_python_objects_are_not_replaced_by_another_array():
    images, labels = stack(6)
    np.savez("data.npz", images=images, species=labels.astype(object), fold=labels % 2)
    with pytest.raises(BadInput, match="species, which is not a plain number or text array"):
        load("data.npz")


def test_labels_of_an_unusual_type_are_not_replaced_by_another_column():
    pandas = pytest.importorskip("pandas")
    images, labels = stack(6)
    np.savez("data.npz", images=images, species=np.eye(3)[labels], fold=labels % 2)
    with pytest.raises(BadInput, match="no array clearly holds the labels"):
        load("data.npz")
    frame = pandas.DataFrame({"image": list(map(encoded, images)), "width": 8 + labels % 2})
    for column in (labels * 1.0, labels[:, None].tolist()):
        frame.assign(label=column).to_parquet("data.parquet")
        assert_read(load("data.parquet"), 4, 2, "012")
    frame.assign(label=[[0, label] for label in labels]).to_parquet("data.parquet")
    with pytest.raises(BadInput, match="one whole number or name per image"):
        load("data.parquet")


def test_a_class_that_only_a_later_parquet_file_names_is_kept():
    write_parquet("data/train-0.parquet", 4, names=("auk", "emu", "jay"))
    write_parquet("data/train-1.parquet", 4, names=("auk", "emu", "owl"))
    assert load().class_names == ["auk", "emu", "jay", "owl"]


def test_parquet_with_a_choice_of_files_or_columns_asks():
    for name in ("large/train/0000", "small/train/0000", "small/test/0000"):
        write_parquet(f"data/{name}.parquet", 4, columns=("fine", "coarse"))
    with pytest.raises(BadInput, match=r"several sets.*large/train.*dataset\.train"):
        load()
    with pytest.raises(BadInput, match="label_column to one of its columns: fine, coarse"):
        load(train="small/train")
    assert_read(load(train="small/train", test="small/test", label_column="fine"), 4, 4, BIRDS[::-1])


def test_parquet_that_cannot_be_read_gives_the_cause(monkeypatch):
    write_parquet("data.parquet", 6)
    Path("data.parquet").write_bytes(Path("data.parquet").read_bytes()[:-100])
    with pytest.raises(BadInput, match="not a complete Parquet file"):
        load("data.parquet")
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(BadInput, match="pip install pyarrow"):
        load("data.parquet")
