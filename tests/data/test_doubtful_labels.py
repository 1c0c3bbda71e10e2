"""Whatever holds the labels, a label that may not be a class is refused until dataset.classes decides."""

import json
import shutil

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from made_up_data import BIRDS, assert_read, encoded, load, marked, put, scatter, stack, table

from bench.common.errors import BadInput

ODD_LABELS = {
    BIRDS: ["-1", "?", "unlabelled", "None", "Auk", "EMU", "auk;emu", "auk|owl", "auk, owl", "auk emu", "emu+jay"],
    ("0", "1", "2"): ["-1", "-100", "unknown", "01", "0 2", "1;2", "255", "(0 1)"],
    ("blue jay", "great auk", "hot dog"): ["-1", "blue_jay", "Great Auk", "blue jay;hot dog", "['a' 'b']"],
}
CONTAINERS = ["folders", "csv", "tsv", "json", "jsonl", "cls", "npz", "parquet"]


def write(container, labels, images):
    """Returns the dataset's keys."""
    shutil.rmtree("data", ignore_errors=True)
    if container == "npz":
        np.savez("data.npz", images=images, labels=labels)
        return {"path": "data.npz"}
    if container == "parquet":
        pandas = pytest.importorskip("pandas")
        pandas.DataFrame({"image": list(map(encoded, images)), "label": labels}).to_parquet("data.parquet")
        return {"path": "data.parquet"}
    rows = [(f"{label if container == 'folders' else 'all'}/{n}.png", label) for n, label in enumerate(labels)]
    for (file, label), image in zip(rows, images, strict=True):
        put(file, encoded(image))
        if container == "cls":
            put(file.replace(".png", ".cls"), label)
    tables = {
        "csv": "file,label\n" + "".join(f'{file},"{label}"\n' for file, label in rows[::-1]),
        "tsv": "".join(f"{label}\t{file}\n" for file, label in rows),
        "json": json.dumps(dict(rows)),
        "jsonl": "\n".join(json.dumps({"label": label, "file_name": file}) for file, label in rows),
    }
    if container in tables:
        put(f"labels.{container}", tables[container])
    return {"labels": f"labels.{container}"} if container in tables else {}


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=50)
@given(st.sampled_from(CONTAINERS), st.sampled_from(list(ODD_LABELS)), st.permutations(range(16)), st.data())
def test_an_odd_label_is_refused_and_either_answer_is_then_obeyed(container, names, order, data):
    odd = data.draw(st.sampled_from(ODD_LABELS[names]))
    labels, images = [[*names, odd][n % 4] for n in order], np.stack([marked(n % 4) for n in order])
    keys = write(container, labels, images)
    with pytest.raises(BadInput, match=r"dataset\.classes") as refusal:
        load(**keys)
    assert f"→ {odd}: " in str(refusal.value)
    assert_read(load(**keys, classes=list(names)), 2, 2, names)
    kept = load(**keys, classes=4)
    marks = kept.train.images[:, 0, 0, 0]
    assert [kept.class_names[label] for label in kept.train.labels] == [[*names, odd][mark] for mark in marks]


@pytest.mark.parametrize(
    "names",
    [
        ("1", "-1"),
        ("0", "-1", "-2"),
        ("98", "99"),
        ("Shirt", "T-shirt/top"),
        ("dog", "hot dog"),
        ("ace of clubs", "ace of hearts", "two of clubs"),
        ("1", "2", "3", "jack", "king"),
    ],
)
def test_classes_that_only_resemble_odd_labels_need_no_key(names):
    table("metadata.csv", ("file_name", "label"), scatter("{n}.png", names=names))
    assert_read(load(), 4, 2, names)


@pytest.mark.parametrize(
    ("header", "names", "cause"),
    [
        *(("label", ("auk", "emu", odd), "its ending") for odd in ("auk?", "auks", "auk (1)", "b'auk'", "auk\u200b")),
        *(("label", ("auk", "emu", odd), "no label") for odd in ("TODO", "#REF!")),
        ("label", ("0", "1", "False", "True"), "the number of one of False, True"),
        ("group", ("test", "train"), "may be a split"),
        ("label", ("clear forest", "farm clear forest", "haze forest"), "several labels"),
        ("label", ("rust", "rust spots", "scab", "scab spots"), "several labels"),
        ("tags", ("auk flying", "emu running"), "several tags"),
    ],
)
def test_labels_that_are_doubtful_together_are_refused_until_they_are_counted(header, names, cause):
    rows = scatter("{n}.png", names=names)
    table("metadata.csv", ("file_name", header), rows)
    with pytest.raises(BadInput, match=rf"(?s){cause}.*dataset\.classes"):
        load()
    dataset = load(classes=len(names))
    marks = dataset.train.images[:, 0, 0, 0]
    assert [dataset.class_names[label] for label in dataset.train.labels] == [names[mark] for mark in marks]


def test_a_row_that_denies_its_label_is_not_believed():
    rows = [(*row, 1) for row in scatter("{n}.png")]
    table("metadata.csv", ("ImageID", "LabelName", "Confidence"), rows)
    assert_read(load(), 4, 2)
    table("metadata.csv", ("ImageID", "LabelName", "Confidence"), [("0.png", "emu", 0), *rows[1:]])
    with pytest.raises(BadInput, match="a confidence of 0"):
        load()


def test_rs_missing_value_is_no_class_but_may_be_a_code_among_codes():
    table("metadata.csv", ("file_name", "label"), scatter("{n}.png", names=(*BIRDS, "NA")))
    assert_read(load(), 4, 2)
    table("metadata.csv", ("file_name", "label"), scatter("{n}.png", names=("AF", "AS", "EU", "NA")))
    with pytest.raises(BadInput, match="→ NA"):
        load()
    assert_read(load(classes=4), 4, 2, ("AF", "AS", "EU", "NA"))


def test_a_sources_own_list_of_classes_is_believed():
    images, labels = stack(6)
    np.savez("data.npz", images=images, labels=labels, class_names=["A", "a", "unknown"])
    assert_read(load("data.npz"), 4, 2, ["A", "a", "unknown"])


def test_the_first_few_classes_are_checked_too():
    scatter("{c}/{n}.png", names=("Auk", "Emu", "auk", "emu"))
    with pytest.raises(BadInput, match="only in case"):
        load(classes=2)
