"""Tables of labels, as people save them."""

import csv
import io
import json
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from made_up_data import BIRDS, assert_read, base_names, load, put, scatter, table

from bench.common.errors import BadInput

NAMES = ("auk, little", "emu's chick", "geai bleué")
SPELLINGS = {
    "name": lambda file: Path(file).name,
    "no extension": lambda file: Path(file).stem,
    "another extension": lambda file: Path(file).stem + ".JPG",
    "no zeros": lambda file: str(int(Path(file).stem)),
    "path": lambda file: f"./{file}",
    "another machine's path": lambda file: "C:\\My Data\\" + file.replace("/", "\\"),
}


@pytest.fixture
def rows():
    return scatter("images/{n:04}.png", names=NAMES, start=100)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(
    separator=st.sampled_from(",;\t| "),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    header=st.sampled_from([("file_name", "label"), (" File Name", "LABEL "), ("id", "species"), ()]),
    spelling=st.sampled_from(list(SPELLINGS)),
    titles=st.sampled_from([[], [("Birds of 2024",), ()], [("Birds", ""), ("", "")]]),
    swapped=st.booleans(),
    order=st.permutations(range(19)),
)
def test_a_table_reads_the_same_however_it_is_saved(
    rows, separator, encoding, ending, header, spelling, titles, swapped, order
):
    body = [*((SPELLINGS[spelling](file), name) for file, name in rows), ("", "")]
    text = io.StringIO()
    lines = [row[::-1] if swapped else row for row in (header, *(body[index] for index in order))]
    csv.writer(text, delimiter=separator, lineterminator=ending).writerows([*titles, *lines])
    put("labels.csv", text.getvalue().encode(encoding))
    dataset = load(labels="labels.csv")
    assert_read(dataset, 4, 2, NAMES)
    assert not dataset.warnings


def test_a_table_gives_the_dataset_that_class_folders_would():
    rows = scatter("{c}/{n}.png")
    expected = load().fingerprint
    for file, _ in rows:
        Path("data", file).rename(Path("data", Path(file).name))
    table("../beside.csv", ("file", "label"), base_names(rows)[::-1])
    put("mapping.json", json.dumps(dict(base_names(rows))))
    table("one-hot.csv", ("image", *BIRDS), [(f, *(float(c == b) for b in BIRDS)) for f, c in base_names(rows)])
    table("indexed.csv", ("", "file", "kind"), [(17 - n, *row) for n, row in enumerate(base_names(rows))])
    put("aligned.txt", "18\nkind  seen\n" + "".join(f"{file}   {name}  1\n" for file, name in base_names(rows)))
    for name in ("../beside.csv", "mapping.json", "one-hot.csv"):
        assert load(labels=name).fingerprint == expected
    for name in ("indexed.csv", "aligned.txt"):
        assert load(labels=name, label_column="Kind").fingerprint == expected
    table("../beside.csv", ("file", "label"), [(file, name.upper()) for file, name in base_names(rows)])
    assert load(labels="../beside.csv").class_names == ["AUK", "EMU", "JAY"]


def test_a_doubtful_column_is_asked_for():
    rows = scatter("part_{h}/{n}.png")
    table("metadata.csv", ("image_id", "dx", "sex"), [(Path(f).stem, c, "fm"[n % 2]) for n, (f, c) in enumerate(rows)])
    with pytest.raises(BadInput, match=r"metadata\.csv.*label_column to one of: dx \(auk, emu, jay\), sex \(f, m\)"):
        load()
    for column in ("DX", "2"):
        assert_read(load(label_column=column), 4, 2)
    with pytest.raises(BadInput, match="no column dz; choose from image_id, dx, sex"):
        load(labels="metadata.csv", label_column="dz")


def test_files_with_no_row_and_rows_with_no_file_are_reported():
    rows = base_names(scatter("images/{n}.png", 7))
    table("labels.csv", ("file", "label"), [("lost.png", "auk"), *rows[:18], (rows[18][0], ""), ("gone.png", "emu")])
    dataset = load(labels="labels.csv")
    assert_read(dataset, 4, 2)
    assert "2 rows with no image file: lost.png, gone.png" in dataset.warnings[0]
    assert "3 images with no row" in dataset.warnings[1] and "images/18.png" in dataset.warnings[1]


def test_a_row_whose_file_is_missing_does_not_label_its_namesake():
    table("train.csv", ("id", "label"), base_names(scatter("train/{n}.png", 7)))
    scatter("test/{n}.png", 7, names=BIRDS[::-1])
    for number in (18, 19, 20):
        Path(f"data/train/{number}.png").unlink()
    dataset = load(labels="train.csv")
    assert_read(dataset, 4, 2)
    assert "3 rows with no image file" in dataset.warnings[0]


def test_one_split_may_have_class_folders_and_the_other_a_table():
    scatter("train/{c}/images/{c}_{n}.png")
    rows = base_names(scatter("val/images/val_{n}.png", 3))
    table("val/notes.txt", (), [(*row, n % 2, n % 4) for n, row in enumerate(rows)], "\t")
    assert "val/notes.txt may hold the labels" in load().warnings[0]
    assert_read(load(shutil.make_archive("packed", "gztar", ".", "data"), labels="val/notes.txt"), 6, 3)


def test_tables_may_say_which_images_are_held_out():
    train, val = scatter("images/a{n}.png"), scatter("images/b{n}.png", 3)
    table("train.txt", (), train, " ")
    table("val.txt", (), val, " ")
    table("all.csv", ("file", "kind", "Split"), [(*r, "Train") for r in train] + [(*r, "Valid") for r in val])
    for labels in ("all.csv", ["train.txt", "val.txt"]):
        assert_read(load(labels=labels), 6, 3)


def test_lists_of_files_may_split_class_folders():
    table("meta/train.txt", (), [(file.removesuffix(".png"),) for file, _ in scatter("{c}/a{n}.png")])
    table("meta/test.txt", (), [(file.removesuffix(".png"),) for file, _ in scatter("{c}/b{n}.png", 3)])
    assert_read(load(labels=["meta/train.txt", "meta/test.txt"]), 6, 3)


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (b"0.png,emu", "line 20: a/0.png is labelled emu, but auk before"),
        (b"1.png,emu,chick", "line 20: 3 cells, not 2"),
        (b"other.png,caf\xe9", "line 20: not UTF-8"),
        (b"twin.png,auk", "line 20: twin.png could be a/twin.png, b/twin.png"),
        (b'2.png,"jay\n3.png,auk', "is not one class"),
    ],
)
def test_an_ambiguous_row_is_refused_by_its_line(extra, message):
    table("labels.csv", ("file", "label"), base_names(scatter("a/{n}.png", 3) + scatter("b/{n}.png", 3, start=9)))
    scatter("{c}/twin.png", 1, names="ab")
    put("labels.csv", Path("data/labels.csv").read_bytes() + extra)
    with pytest.raises(BadInput, match=message):
        load(labels="labels.csv")


def test_a_measurement_is_not_taken_for_the_missing_labels():
    rows = scatter("{n}.png")
    table("metadata.csv", ("file_name", "label", "age"), [(file, "", n % 3) for n, (file, _) in enumerate(rows)])
    with pytest.raises(BadInput, match=r"metadata\.csv has no labels"):
        load()
    table("metadata.csv", ("file_name", "age"), [(file, n % 3 + 0.5) for n, (file, _) in enumerate(rows)])
    with pytest.raises(BadInput, match="in which column"):
        load()


def test_labels_that_a_spreadsheet_rewrote_are_the_same_classes():
    rows = scatter("{n}.png", names=("0", "10", "no bird"))
    spelt = {"0": ["0", "0.0"], "10": ["1.0E+01", "10,00"], "no bird": ["no\xa0bird", " no bird"]}
    table("labels.csv", ("file", "label"), [(file, spelt[c][n % 2]) for n, (file, c) in enumerate(rows)], ";")
    assert_read(load(labels="labels.csv"), 4, 2, spelt)


def test_classes_that_look_like_slips_or_several_labels_are_warned_of():
    table("metadata.csv", ("file_name", "label"), scatter("{n}.png", names=("Auk", "auk", "emu", "auk|emu")))
    first, second = load().warnings
    assert first.endswith("Auk; auk") and second.endswith("auk|emu")


def test_a_column_with_no_name_does_not_shift_the_labels():
    table("labels.csv", ("file", "label"), [(*row, n % 2) for n, row in enumerate(scatter("{n}.png"))])
    with pytest.raises(BadInput, match="line 2: 3 cells, not 2"):
        load(labels="labels.csv")


def test_captions_and_spreadsheets_are_refused_for_what_they_are():
    table("metadata.csv", ("file_name", "text"), [(file, f"{c} in {file}") for file, c in scatter("{n}.png")])
    with pytest.raises(BadInput, match="the column text differs for most images"):
        load()
    put("labels.xlsx", b"PK\x03\x04")
    with pytest.raises(BadInput, match="save it as CSV"):
        load(labels="labels.xlsx")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=100)
@given(
    st.lists(st.sampled_from(["0100.png", "101", "label", *',,;\t "\n\n\r\0[]{}:é', '"labels"', "null"]), max_size=20),
    st.sampled_from(["metadata.csv", "metadata.jsonl", "dataset.json"]),
)
def test_any_text_in_a_table_gives_a_clear_error(rows, pieces, name):
    put(name, "".join(pieces))
    for keys in ({}, {"labels": name}):
        with pytest.raises(BadInput):
            load(**keys)
    Path("data", name).unlink()
