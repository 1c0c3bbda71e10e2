"""Attributes, values and embeddings in every format. Each image's grey level is its number, so nothing can slip."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import command, digits
from PIL import Image

from bench.common.errors import BadInput
from bench.config.dataset_settings import DatasetSettings
from bench.config.schema import validate
from bench.data.prepare import load_dataset

COUNT = 20
NUMBERS = np.arange(COUNT)
FLAGS = np.stack([NUMBERS % 2, NUMBERS % 3 == 0], 1).astype(int)
VALUES = np.stack([NUMBERS / 4, 100 - NUMBERS], 1)
IMAGES = np.broadcast_to(NUMBERS[:, None, None], (COUNT, 8, 8)).astype(np.uint8)
FILES = [f"{number:06}.png" for number in NUMBERS]


def folder(table_name=None, text="", inside="images"):
    Path("data", inside).mkdir(parents=True)
    for name, pixels in zip(FILES, IMAGES, strict=True):
        Image.fromarray(pixels).save(Path("data", inside, name))
    if table_name:
        Path("data", table_name).write_bytes(text.encode())


def read(condition, path="data", **keys):
    keys = {"name": "custom", "path": str(Path(path).resolve()), "resolution": 8, "condition": condition, **keys}
    return load_dataset(validate(DatasetSettings, keys, "dataset"))


def assert_holds(dataset, expected, names=None):
    assert (len(dataset.train), len(dataset.test), dataset.class_names) == (16, 4, [])
    for split in (dataset.train, dataset.test):
        np.testing.assert_array_equal(split.vectors, expected[split.images[:, 0, 0, 0]])
    assert names is None or dataset.condition["names"] == names


def frame(values, names=("a", "b")):
    return pd.DataFrame({"file": FILES} | dict(zip(names, values.T, strict=True)))


def test_celebas_list_works_as_published():
    rows = [
        f"{name} " + " ".join(f"{2 * flag - 1:2}" for flag in flags) for name, flags in zip(FILES, FLAGS, strict=True)
    ]
    folder("list_attr_celeba.txt", "\r\n".join(["202599", "Smiling Young ", *rows]), "img_align_celeba")
    assert_holds(read("attributes", labels="list_attr_celeba.txt"), FLAGS, ["Smiling", "Young"])
    assert_holds(read("attributes", labels="list_attr_celeba.txt", label_column=["young"]), FLAGS[:, 1:], ["Young"])


@pytest.mark.parametrize(
    ("kind", "text", "keys", "expected"),
    [
        ("attributes", frame(FLAGS.astype(bool)).to_csv(), {}, FLAGS),
        ("attributes", frame(np.where(FLAGS, "Yes", "no")).to_csv(index=False, sep="\t"), {}, FLAGS),
        ("values", frame(VALUES)[::-1].to_csv(index=False), {"label_column": ["b", "a"]}, VALUES[:, ::-1]),
        (
            "values",
            "\ufeff" + frame(VALUES).to_csv(index=False, sep=";", decimal=","),
            {"label_column": "a"},
            VALUES[:, :1],
        ),
        ("embedding", frame(VALUES, ["e0", "e1"]).to_csv(), {}, VALUES),
        ("embedding", frame(VALUES, ["e0", "e1"]).assign(age=1).to_csv(), {"label_column": "e*"}, VALUES),
        ("embedding", pd.DataFrame({"file": FILES, "e": list(VALUES)}).to_csv(index=False), {}, VALUES),
    ],
)
def test_tables_as_pandas_and_spreadsheets_save_them(kind, text, keys, expected):
    folder("table.csv", text)
    assert_holds(read(kind, labels="table.csv", **keys), expected)


def test_stylegans_lists_are_refused_as_classes_by_a_message_that_names_the_key():
    labels = [[f"00000/{name}", row] for name, row in zip(FILES, VALUES.tolist(), strict=True)]
    folder("dataset.json", json.dumps({"labels": labels}), "00000")
    assert_holds(read("embedding"), VALUES)
    with pytest.raises(BadInput, match=r"dataset\.condition"):
        read("class")


def test_arrays_and_parquet_columns():
    np.savez("one.npz", images=IMAGES, labels=VALUES)
    np.savez("named.npz", images=IMAGES, labels=NUMBERS % 2, attributes=FLAGS, condition_names=["x", "y"])
    np.savez("apart.npz", images=IMAGES, age=VALUES[:, 0], weight=VALUES[:, 1])
    assert_holds(read("embedding", "one.npz"), VALUES)
    assert_holds(read("attributes", "named.npz", label_column=["y", "x"]), FLAGS[:, ::-1], ["y", "x"])
    assert_holds(read("values", "apart.npz", label_column=["age", "weight"]), VALUES, ["age", "weight"])
    with pytest.raises(BadInput, match=r"dataset\.condition"):
        read("class", "one.npz")

    files = [io.BytesIO() for _ in IMAGES]
    for file, pixels in zip(files, IMAGES, strict=True):
        Image.fromarray(pixels).save(file, "PNG")
    columns = {"image": [file.getvalue() for file in files], "clip": list(VALUES), "odd": FLAGS[:, 0] > 0}
    pd.DataFrame(columns).to_parquet("data.parquet")
    assert_holds(read("embedding", "data.parquet", label_column="clip"), VALUES)
    assert_holds(read("attributes", "data.parquet", label_column="odd"), FLAGS[:, :1])
    with pytest.raises(BadInput, match="which columns hold the values"):
        read("values", "data.parquet")


@pytest.mark.parametrize(
    ("kind", "column", "message"),
    [
        ("values", [1, 2, ""], "table.csv, line 4: a is missing or not finite"),
        ("values", [1, 2, "inf"], "table.csv, line 4: a is missing or not finite"),
        ("values", [1, 2, "tall"], "line 4: a is 'tall', which is not a number"),
        ("values", [7], "every training image has the same a"),
        ("values", ["1,200", 900], "could be a fraction or thousands"),
        ("attributes", [0, 1, 0, -1], "the attribute a is -1 for images/0000"),
        ("embedding", ["[1, 2]", "[1, 2, 3]"], r"line 3: the numbers here \(3 in a\) are unlike"),
    ],
)
def test_bad_numbers_are_refused_with_their_place(kind, column, message):
    folder("table.csv", pd.DataFrame({"file": FILES, "a": (column * COUNT)[:COUNT]}).to_csv(index=False))
    with pytest.raises(BadInput, match=message):
        read(kind, labels="table.csv")


@pytest.mark.parametrize("table", ["metadata.jsonl", "metadata.csv"])
def test_a_long_embedding_is_read_whole(table):
    values = np.random.default_rng(0).normal(size=(COUNT, 8192 if table.endswith("csv") else 1536)).astype("f4")
    in_columns = frame(values[:, :1536], [f"e{index}" for index in range(1536)])
    in_one_cell = pd.DataFrame({"file": FILES, "e": values.tolist()})
    texts = {
        "metadata.csv": in_one_cell.to_csv(),
        "metadata.jsonl": "\n".join(map(json.dumps, in_columns.to_dict("records"))),
    }
    folder(table, texts[table])
    assert_holds(read("embedding"), values)


def test_columns_are_matched_by_their_whole_names():
    np.savez("data.npz", images=IMAGES, values=VALUES, condition_names=["val", "aro"])
    assert_holds(read("values", "data.npz", label_column="val"), VALUES[:, :1], ["val"])
    np.savez("data.npz", images=IMAGES, weight=VALUES[:, 0])
    with pytest.raises(BadInput, match="there is no column age"):
        read("values", "data.npz", label_column="age")
    folder("a.csv", frame(FLAGS)[:9].to_csv(index=False))
    frame(FLAGS)[9:][["b", "file", "a"]].to_csv("data/b.csv", index=False)
    assert_holds(read("attributes", labels=["a.csv", "b.csv"]), FLAGS, ["a", "b"])


def test_the_advice_for_a_constant_in_a_list_can_be_followed():
    values = np.column_stack([VALUES, np.ones(COUNT)])
    folder("dataset.json", json.dumps({"labels": list(zip(FILES, values.tolist(), strict=True))}))
    with pytest.raises(BadInput, match=r"the same label\[2\].*set dataset\.condition to embedding"):
        read("values")
    assert_holds(read("embedding"), values)


@pytest.mark.parametrize(
    ("large", "small", "keys"),
    [
        ("{}/HR", "{}/LR", {}),
        ("{}/HR", "{}/LR", {"classes": 0}),
        ("{}/sharp", "{}/blurred", {}),
        ("set_{}_HR", "set_{}_LR_bicubic/X4", {}),
    ],
)
def test_small_copies_do_not_become_targets(large, small, keys):
    for number, pixels in enumerate(IMAGES):
        for place, side in ((large, 8), (small, 2)):
            Path("data", split := place.format("train" if number < 16 else "val")).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels[:side, :side] + np.uint8(100 * (side == 2))).save(Path("data", split, FILES[number]))
    with pytest.raises(BadInput, match=r"dataset\.train.*dataset\.test"):
        read("low_resolution", **keys)
    dataset = read("low_resolution", train=large.format("train"), test=large.format("val"), **keys)
    assert (len(dataset.train), len(dataset.test), dataset.test.images.max()) == (16, 4, COUNT - 1)


def test_super_resolution_needs_no_classes():
    folder()
    np.savez("plain.npz", images=IMAGES)
    found = [read("low_resolution", path, factor=2) for path in ("data", "plain.npz")]
    assert found[0].fingerprint == found[1].fingerprint and found[0].condition["size"] == 4
    assert (len(found[0].train), found[0].class_names) == (16, [])
    with pytest.raises(BadInput, match="name the table of the images' values"):
        read("values")


def test_classes_0_ignores_the_labels_of_own_images():
    np.savez("plain.npz", images=IMAGES)
    np.savez("labelled.npz", images=IMAGES, labels=NUMBERS % 2, class_names=["even", "odd"])
    ignoring = read("low_resolution", "labelled.npz", classes=0)
    assert ignoring.fingerprint == read("low_resolution", "plain.npz").fingerprint


def test_a_second_array_of_values_in_labels_is_not_dropped():
    np.savez("data.npz", images=IMAGES, age=VALUES[:, 0], height=VALUES[:, 1])
    with pytest.raises(BadInput, match=r"list several in dataset\.label_column"):
        read("values", "data.npz", labels=["age", "height"])
    assert_holds(read("values", "data.npz", label_column=["age", "height"]), VALUES, ["age", "height"])


def test_derived_conditions_describe_their_images(capsys):
    edited = load_dataset(DatasetSettings(name="digits", derive="edits")).train
    for pixels, (upside_down, faint, inverted), source in zip(edited.images, edited.vectors, digits().train.images):  # noqa: B905
        undone = (255 - pixels if inverted else pixels)[:: -1 if upside_down else 1]
        assert np.array_equal(undone, source // 2 if faint else source)
    assert command("dataset", "digits", "derive=rotation") == 0
    assert "values of size 1, derived by rotation: angle (-45 to 45" in capsys.readouterr().out
