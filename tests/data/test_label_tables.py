"""Tables of labels, as people save them."""

import csv
import io
import json
import re
import shutil
from pathlib import Path

import pytest
from helpers import command, refusal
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
    put("aligned.txt", "file  kind  seen\n" + "".join(f"{file}   {name}  1\n" for file, name in base_names(rows)))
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
    assert_read(load(), 4, 2)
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
        (b"0.png,caf\xe9", "line 20: not UTF-8"),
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


def test_a_column_with_no_name_does_not_shift_the_labels():
    table("labels.csv", ("file", "label"), [(*row, n % 2) for n, row in enumerate(scatter("{n}.png"))])
    with pytest.raises(BadInput, match=r"in which column.*2 \(auk, emu, jay\), 3 \(0, 1\)"):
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


@pytest.mark.parametrize("count", ["18", "9"])  # the second is also the name of an image
def test_celebas_header_has_no_name_for_the_files_and_ends_in_a_space(count):
    rows = base_names(scatter("faces/{n:06}.png", 9, names=("1", "-1")))
    lines = [f"{file} {-1 if n % 3 else 1:2} {label:>2}  1" for n, (file, label) in enumerate(rows)]
    put("attributes.txt", "\r\n".join([count, "Sideburns Smiling Young ", *lines]))
    assert_read(load(labels="attributes.txt", label_column="Smiling"), 7, 2, ("1", "-1"))
    put("attributes.txt", "\n".join([count, "Sideburns Smiling Very Young", *lines]))
    with pytest.raises(BadInput, match="no header fits its rows"):
        load(labels="attributes.txt", label_column="Smiling")


def test_class_names_with_spaces_are_never_merged():
    names = ("737-800", "Piper 28", "Piper 32")
    rows = [(Path(file).stem, label) for file, label in scatter("images/{n}.png", names=names, start=1000)]
    table("variants.txt", (), rows, " ")
    with pytest.raises(BadInput, match=r"(?s)line 1: 2 cells, not 3.*dataset\.columns.*\[1001\] \[Piper\] \[28\]"):
        load(labels="variants.txt", label_column="2")
    assert_read(load(labels="variants.txt", columns=["file", "label"]), 4, 2, names)
    table("variants.txt", (), [(file, f'"{label}"') for file, label in rows], " ")
    assert_read(load(labels="variants.txt", label_column="2"), 4, 2, names)


@pytest.mark.parametrize("masks", ["annotations/trimaps", "annotations"])
def test_masks_beside_the_list_are_not_taken_for_the_photos(masks):
    rows = scatter("images/pet_{n}.png", names="123")
    scatter(masks + "/pet_{n}.png", names="321")
    comments = ["#Image CLASS-ID SPECIES", "#ID: Class ids"]
    put("annotations/list.txt", "\n".join([*comments, *(f"{Path(f).stem} {c} {int(c > '1')}" for f, c in rows)]))
    for keys, message in [
        ({}, r"list\.txt may hold the labels"),
        ({"labels": "list.txt"}, rf"pet_0 could be {masks}/pet_0\.png, images/pet_0\.png.*dataset\.train"),
        ({"labels": "list.txt", "train": "images"}, "in which column"),
    ]:
        with pytest.raises(BadInput, match=message):
            load(**keys)
    assert_read(load(labels="list.txt", train="images", label_column="2"), 4, 2, "123")


def test_the_mask_of_a_missing_photo_does_not_take_its_place():
    table("labels.csv", ("file", "label"), base_names(scatter("photos/{n}.jpg", 7)))
    scatter("outlines/{n}.png", 7, names=BIRDS[::-1])
    for number in (18, 19, 20):
        Path(f"data/photos/{number}.jpg").unlink()
    assert_read(load(labels="labels.csv"), 4, 2)


def test_two_columns_that_name_images_are_asked_about():
    rows = zip(scatter("photos/{n}.png"), scatter("outlines/{n}.png", names=BIRDS[::-1]), strict=True)
    table("labels.csv", ("photo", "outline", "label"), [(photo, mask, label) for (photo, label), (mask, _) in rows])
    with pytest.raises(BadInput, match=r"photo, outline all name images; set dataset\.file_column"):
        load(labels="labels.csv")
    assert_read(load(labels="labels.csv", file_column="photo"), 4, 2)


def test_a_one_hot_row_needs_at_most_one_class():
    rows = [(file, *(int(label == bird) for bird in BIRDS)) for file, label in scatter("{n}.png")]
    scatter("extra.png", 1, names="x")
    table("classes.csv", ("filename", *BIRDS), [*rows, ("extra.png", 0, 0, 0), ("Total", 6, 6, 6)], ", ")
    assert_read(dataset := load(labels="classes.csv"), 4, 2)
    assert dataset.warnings == ["1 image with no row or no label in the table, left out: extra.png"]
    table("classes.csv", ("filename", *BIRDS), [*rows, ("extra.png", 1, 0, 1)])
    with pytest.raises(BadInput, match=r"line 20: extra\.png has auk = 1, jay = 1"):
        load(labels="classes.csv")


@pytest.mark.parametrize("top", ["file,label,age\n-,-,years", "# file label age"])
def test_a_header_may_have_units_below_it_or_be_a_comment(top):
    separator = next(each for each in ",\t " if each in top)
    table("labels.txt", (top,), [(*row, n % 4) for n, row in enumerate(scatter("{n}.png"))], separator)
    assert_read(load(labels="labels.txt"), 4, 2)


def test_a_file_with_two_labels_in_a_json_mapping_is_refused():
    put("labels.json", json.dumps(dict(scatter("{n}.png")))[:-1] + ', "0.png": "emu"}')
    with pytest.raises(BadInput, match=r"0\.png has two values"):
        load(labels="labels.json")


def test_tables_of_one_name_outside_the_dataset_are_all_read():
    for folder in ("a", "b"):
        table(f"../{folder}/labels.csv", ("file", "label"), scatter(folder + "{n}.png", 3))
    assert_read(load(labels=["../a/labels.csv", "../b/labels.csv"]), 4, 2)


def test_webdatasets_labels_are_read_and_its_shards_are_not():
    for file, label in scatter("{h}/s{n}.png", names="012"):
        put(file.replace(".png", ".cls"), label)
    assert_read(dataset := load(), 4, 2, "012")
    assert load(labels="*.cls").fingerprint == dataset.fingerprint and not dataset.warnings


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"imagelabels.mat": "x" * 200}, r"imagelabels\.mat may hold the labels.*save it as CSV"),
        ({"coco.json": json.dumps({"images": [{"file": f"{n}.png"} for n in range(18)]})}, r"coco\.json may hold"),
        ({"labels.txt": "auk\nemu\n" * 9}, r"labels\.txt may hold the labels.*none of its rows"),
        ({"list.csv": "0.png,a\n1.png,b\n3.png,a\n2.png,a,b"}, r"list\.csv may hold the labels.*line 4: 3 cells"),
        ({f"{BIRDS[n % 3]}/{n}.json": "{}" for n in range(18)}, r"auk/0\.json.*beside the images may hold the labels"),
    ],
)
def test_an_unused_file_that_looks_like_labels_is_left_unused_only_by_a_key(files, message):
    scatter("{c}/{n}.png")
    put("classes.txt", "\n".join(BIRDS))
    put("settings.json", "// not quite JSON")
    assert not load().warnings
    for name, content in files.items():
        put(name, content)
    with pytest.raises(BadInput, match=rf"(?s){message}.*dataset\.train to CLASS"):
        load()
    assert_read(load(train="CLASS"), 4, 2)


@pytest.mark.parametrize(("name", "advice"), [("a.h5", "HDF5"), ("a.mat", r"\.mat"), ("a.csv", "pixel values")])
def test_a_format_that_is_not_read_is_named_with_its_conversion(name, advice, capsys):
    put(name, "label,pixel0\n1,0")
    for path in ("data", f"data/{name}"):
        assert re.search(rf"{advice}.*numpy\.savez", refusal(capsys, command("dataset", path)))


def test_labels_in_a_mat_file_are_refused_with_their_conversion(rows):
    put("imagelabels.mat", "MATLAB 5.0 MAT-file")
    with pytest.raises(BadInput, match=r"\.mat: this format is not read.*save it as CSV"):
        load(labels="imagelabels.mat")


def test_a_faulty_metadata_table_does_not_let_shards_pass_for_classes():
    table("metadata.csv", ("file_name", "label"), [*scatter("part_{h}/{n}.png"), ("part_0/0.png", "auk", "little")])
    with pytest.raises(BadInput, match=r"metadata\.csv, line 20: 3 cells"):
        load()


def write_rows(header, row, template="im_{n}.png", names=BIRDS):
    """Writes the images and labels.txt. In `row`, {f} is the file, {c} its class, {n} the row's number, {k} 0 or 1."""
    rows = scatter(template, names=names)
    lines = [row.format(f=file, c=label, n=n, k=n % 2) for n, (file, label) in enumerate(rows)]
    put("labels.txt", "\n".join([header, *lines, ""]))


@pytest.mark.parametrize("template", ["ISIC_{n:07}.png", "{n}.png"])
@pytest.mark.parametrize("header", ["image_id", "X1"])
@pytest.mark.parametrize("empty", [[0], range(1, 18), [3, 8, 13]])
@pytest.mark.parametrize(("separator", "nothing"), [(",", ""), (" ", '""'), (" ", '"" ')])
def test_the_last_column_may_be_empty_in_some_rows(template, header, empty, separator, nothing):
    rows = [(Path(f).stem, c, nothing if n in empty else "blurry") for n, (f, c) in enumerate(scatter(template))]
    table("labels.txt", (header, "label", "comment"), rows, separator)
    key = "label" if (header, separator) == ("X1", " ") else None  # a title could have these words
    assert_read(dataset := load(labels="labels.txt", label_column=key), 4, 2)
    assert not dataset.warnings


def test_row_numbers_do_not_replace_a_file_column_that_lists_a_missing_image():
    rows = [(Path(file).stem, label) for file, label in scatter("{n}.png")][::-1]
    scatter("18.png", 1, names="x")
    table("labels.csv", ("index", "image_id", "label"), [(n, *row) for n, row in enumerate([*rows, (99, "auk")])])
    with pytest.raises(BadInput, match=r"index, image_id all name images; set dataset\.file_column"):
        load(labels="labels.csv")
    assert_read(load(labels="labels.csv", file_column="image_id"), 4, 2)


@pytest.mark.parametrize(
    ("header", "row", "key"),
    [
        ("id file label", "{n} {f} {c} 172", None),
        ("id scan label", "{n} {f} {c} 172", None),
        ("id label file", "{n} {c} 172 {f}", None),
        ("id,file,label", "{n},{f},{c}, FR", None),
        ("scan,dose", "{f},{k},5", "dose"),
        ("scan,label", '"{f}",{c}, FR', None),
        ("id_code,label", "{f},{k},1", None),
        ("Image Index\tlabel", "{f}\t{c}\t{k}", None),
        ("file\t\tlabel\tsite", "{f}\t{c}\t{k}", None),
        ("file\t\tlabel\tsite", "{f}\t{c}\t{k}", "label"),
    ],
)
def test_a_header_that_does_not_fit_never_shifts_the_columns(header, row, key):
    write_rows(header, row)
    with pytest.raises(BadInput, match=r"\d cells, not \d|in which column|if no header fits"):
        load(labels="labels.txt", label_column=key)


@pytest.mark.parametrize("header", ["Image Index\tlabel", "file\t\tlabel\tsite"])
def test_a_columns_number_settles_a_header_that_does_not_fit(header):
    write_rows(header, "{f}\t{c}\t{k}")
    assert_read(load(labels="labels.txt", label_column="2"), 4, 2)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ('"scan" "site" "kind"', '"{n}" "{f}" {k} "{c}"'),
        ('"site" "kind"', '"{f}" {k} "{c}"'),
    ],
)
def test_the_row_names_that_r_writes_need_no_name(header, row):
    write_rows(header, row)
    assert_read(load(labels="labels.txt", label_column="kind"), 4, 2)


@pytest.mark.parametrize(
    ("header", "row", "columns"),
    [
        ("file site kind", "{n} {f} {k} {c}", ["row", "file", "site", "label"]),
        ("kind\tsite\tfile", "{n}\t{c}\t{k}\t{f}", ["row", "label", "site", "file"]),
        ("label\tage", "{f}\t{c}\t{k}", ["file", "label", "age"]),
    ],
)
def test_the_columns_are_named_by_a_key_where_the_header_does_not_fit(header, row, columns):
    write_rows(header, row)
    with pytest.raises(BadInput, match=r"dataset\.columns"):
        load(labels="labels.txt")
    assert_read(load(labels="labels.txt", columns=columns), 4, 2)


@pytest.mark.parametrize("header", ["", "Birds of 2024", "id class name", "file name label", "Image class list"])
@pytest.mark.parametrize("key", [None, "2", "3"])
@pytest.mark.parametrize("names", [("great auk", "great emu", "little auk"), ("737 800", "737 900", "747 800")])
def test_classes_of_two_words_are_never_cut_to_one(header, key, names):
    write_rows(header, "{f} {c}", names=names)
    with pytest.raises(BadInput, match=r"(?s)dataset\.columns.*\[im_0\.png\] \[\w+\] \[\w+\]"):
        load(labels="labels.txt", label_column=key)
    assert_read(load(labels="labels.txt", columns=["file", "label"]), 4, 2, names)


@pytest.mark.parametrize("separator", ", ")
@pytest.mark.parametrize("title", ["Image training labels", "File with labels", "Survey 2024 labels"])
def test_a_title_never_names_the_column_of_labels(title, separator):
    title, row = title.replace(" ", separator), separator.join(["{f}", "{c}", "{k}"])
    write_rows(f"{title}\n{separator.join(['file', 'label', 'site'])}", row)
    assert_read(load(labels="labels.txt"), 4, 2)
    write_rows(f"{title}\n{separator.join(['scan', 'kind', 'site'])}", row)
    with pytest.raises(BadInput, match="in which column"):
        load(labels="labels.txt")


def test_two_tables_in_one_file_must_have_their_columns_in_one_order():
    rows = [(file, label, n % 2) for n, (file, label) in enumerate(scatter("{n}.png"))]
    header = ("file", "label", "site")
    table("labels.csv", header, [*rows[:9], header, *rows[9:]])
    assert_read(load(labels="labels.csv"), 4, 2)
    table("labels.csv", header, [*rows[:9], *((a, c, b) for a, b, c in [header, *rows[9:]])])
    with pytest.raises(BadInput, match="line 11: a second header"):
        load(labels="labels.csv")


@pytest.mark.parametrize(("header", "first_row"), [("", 1), ("index", 1), ("id", 0)])
def test_row_numbers_do_not_join_labels_to_numbered_images(header, first_row):
    rows = scatter("{n}.png", start=1)
    table("labels.csv", (header, "label"), [(number, label) for number, (_, label) in enumerate(rows, first_row)])
    with pytest.raises(BadInput, match=r"may count the rows.*dataset\.file_column"):
        load(labels="labels.csv")
    if first_row:
        assert_read(load(labels="labels.csv", file_column="1"), 4, 2)


@pytest.mark.parametrize(("header", "row"), [("id,file,label", "{n},{f},{c}"), ("label,file", "{c},{f}")])
def test_a_row_that_is_commented_out_is_not_data(header, row):
    write_rows(header, row)
    scatter("extra.png", 1, names="x")
    text, extra = Path("data/labels.txt").read_text(), row.format(n=18, f="extra.png", c="auk")
    put("labels.txt", f"{text}# {extra}")
    assert_read(dataset := load(labels="labels.txt"), 4, 2)
    assert "left out: extra.png" in dataset.warnings[0]
    put("labels.txt", f"{text}#{extra}")
    with pytest.raises(BadInput, match=r"line 20: #\w+ starts with #; if the row is a comment"):
        load(labels="labels.txt")


@pytest.mark.parametrize(
    ("header", "row", "template", "names"),
    [
        ("file,label", "{f},{c}", "{c}{n}.png", ("# auk", "#emu", "jay")),
        ("label,file", '"{c}",{f}', "{n}.png", ("# auk", "#emu", "jay")),
        ("label,file", "{c},{f}", "{n}.png", ("#0000ff", "#00ff00", "#ff0000")),
    ],
)
def test_the_name_of_a_file_or_class_may_start_with_a_hash(header, row, template, names):
    write_rows(header, row, template, names)
    assert_read(load(labels="labels.txt"), 4, 2, names)


def test_another_column_may_hold_the_folder_of_images_with_one_name():
    rows = scatter("a/{n}.png", 3) + scatter("b/{n}.png", 3)
    table("labels.csv", ("site", "file", "label"), [(*file.split("/"), label) for file, label in rows])
    assert_read(load(labels="labels.csv"), 4, 2)


def test_of_a_column_of_paths_and_one_of_their_names_the_paths_are_read():
    rows = scatter("all/{n}.png")
    table("labels.csv", ("name", "path", "label"), [(Path(file).name, file, label) for file, label in rows])
    assert_read(load(labels="labels.csv"), 4, 2)
