"""Folders as datasets are handed out: read rightly, or refused with the cause and the keys that settle it."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import command, refusal, run, tiny_experiment
from made_up_data import BIRDS, assert_read, base_names, encoded, load, marked, put, scatter, table
from PIL import Image

from bench.common.errors import BadInput
from bench.config import yaml_files
from bench.config.dataset_settings import DatasetSettings
from bench.data.prepare import load_dataset


@pytest.mark.parametrize(
    ("train", "test", "unused"),
    [
        ("bird_train/bird_train/{c}", "bird_test/bird_test/{c}", "bird_pred/bird_pred"),
        ("top/Training Set/{c}", "top/Validation Set/{c}", "top/samples"),
        ("trainset/{c}", "testset/{c}", "docs"),
        ("train/images/{c}", "eval/images/{c}", "unsup"),
        ("train_v2/{c}", "TestData/{c}", "extra"),
        ("train_{c}", "test_{c}", None),
        ("{c}_train", "{c}_val", None),
        ("train/{c}", "val/{c}", "test"),
        ("train/{c}/images", "valid/{c}", "test/unknown"),
    ],
)
def test_splits_are_found_by_their_names(train, test, unused, capsys):
    scatter(train + "/{n}.png")
    scatter(test + "/{n}.png", 3)
    if unused:
        scatter(unused + "/{n}.png", 1)
    dataset = load()
    assert_read(dataset, 6, 3)
    assert not dataset.warnings
    notes = re.findall("note: .*not used.*", capsys.readouterr().err)
    assert [unused.split("/")[0] in note for note in notes] == ([True] if unused else [])
    assert load(shutil.make_archive("packed", "tar", ".", "data")).fingerprint == dataset.fingerprint


def test_with_no_labelled_held_out_split_a_fifth_is_held_out(capsys):
    scatter("train/{c}/{n}.png", 10)
    scatter("val/{n}.png")
    assert_read(load(), 8, 2)
    assert "val is not used, as it has no labels" in capsys.readouterr().err
    with pytest.raises(BadInput, match=r"dataset\.test: val has no labels"):
        load(test="val")


@pytest.mark.parametrize("names", [("bus", "car", "train"), ("attest", "test_tube", "train_station", "valley")])
def test_classes_that_only_sound_like_splits_are_classes(names):
    scatter("{c}/{n}.png", names=names)
    dataset = load()
    assert_read(dataset, 4, 2, names)
    assert not dataset.warnings


@pytest.mark.parametrize(
    ("train", "test", "keys"),
    [
        ("{c}/train/{n}.png", "{c}/test/{n}.png", {"train": "CLASS/train", "test": "CLASS/test"}),
        ("a/{c}.{n}.png", "b/{c}.{n}.png", {"train": "a/CLASS.*.png", "test": "b/CLASS.*.png"}),
        ("day{h}/{c}/{n}.png", "later/{c}/{n}.png", {"train": "day*", "test": "later"}),
        ("day{h}/{c}/{n}.png", "later/{c}/{n}.png", {"train": ["day0", "day1/"], "test": ".\\later"}),
        ("{c}/{n}.png", "kept back/{c}/{n}.png", {"test": "kept back"}),
    ],
)
def test_keys_say_where_the_splits_and_classes_are(train, test, keys):
    scatter(train)
    scatter(test, 3)
    for path in ("data", shutil.make_archive("packed", "zip", ".", "data")):
        dataset = load(path, **keys)
        assert_read(dataset, 6, 3)
        assert not dataset.warnings


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"train": "trian"}, "trian selects no images.*did you mean train"),
        ({"train": "train", "test": "train/auk"}, "both hold train/auk/"),
        ({"train": "../data/train"}, "selects no images"),
        ({"labels": "labels.csv"}, r"there is no labels\.csv"),
        ({"label_column": "kind"}, r"name it in dataset\.labels"),
    ],
)
def test_keys_that_do_not_fit_are_refused(keys, message):
    scatter("train/{c}/{n}.png")
    scatter("test/{c}/{n}.png")
    with pytest.raises(BadInput, match=message):
        load(**keys)


@pytest.mark.parametrize(
    ("template", "names", "sign"),
    [
        ("{c}/year {h}/{n}.png", BIRDS, r"hold further folders.*/year 0/.*\*/CLASS"),
        ("{c}/in {c}/{n}.png", BIRDS, "hold further folders"),
        ("{c}/{n}.png", ("00000", "00001", "00002"), "look like shards"),
        ("{c}/{n}.png", ("part_1", "part_2"), "look like shards"),
        ("{c}/{n}.png", ("batch-a", "batch-b"), "look like shards"),
        ("{c}/{n}.png", ("upload 1", "upload 2"), "look like shards"),
        ("{c}/{n}.png", ("2024-01-05", "2024-02-01"), "look like shards"),
        ("{c}/{n}.png", ("first_half", "second_half"), "look like shards"),
        ("{c}/{n}.png", ("auk", "emu", "output"), "kinds of file"),
        ("{c}/{n}.png", ("images", "masks"), "kinds of file"),
        ("{c}/{n}.png", ("HR", "LR_bicubic"), "kinds of file"),
        ("{c}/{n}.png", ("auk", "emu", "test"), "look like splits"),
    ],
)
def test_folders_that_may_not_be_classes_are_refused_until_a_key_says_that_they_are(template, names, sign):
    scatter(template, names=names)
    scatter("logo.png", 1, names="x")
    with pytest.raises(BadInput, match=rf"{sign}.*set dataset\.train to CLASS$"):
        load()
    assert_read(load(train="CLASS"), 4, 2, names)


@pytest.mark.parametrize(
    ("template", "names"),
    [
        ("{c}/{c}/{n}.png", BIRDS),
        ("{c}/images/{n}.png", ("n01", "n02")),
        ("{c}/{n}.png", ("class_1", "class_2")),
        ("{c}/{n}.png", ("0-9", "10-19")),
    ],
)
def test_folders_that_can_only_be_classes_need_no_key(template, names):
    scatter(template, names=names)
    assert_read(load(), 4, 2, names)


def test_places_above_the_classes_are_refused_with_the_keys_that_keep_the_test_split():
    scatter("train/paris/{c}/{n}.png", 3), scatter("train/rome/{c}/{n}.png", 3)
    scatter("test/paris/{c}/{n}.png", 2), scatter("test/rome/{c}/{n}.png", 1)
    with pytest.raises(BadInput, match=r"train to train/\*/CLASS.*train to train/CLASS, and dataset\.test to test"):
        load()
    assert_read(load(train="train/*/CLASS", test="test/*/CLASS"), 6, 3)
    assert load(train="train/CLASS", test="test").class_names == ["paris", "rome"]


def selection_beside():
    scatter("{c}/{n}.png")
    shutil.copytree("data/auk", "data/best")


def copy_within():
    scatter("{c}/{n}.png")
    shutil.copytree("data", "copy")
    Path("copy").rename("data/birds")


def copy_beside():
    scatter("birds/{c}/{n}.png")
    shutil.copytree("data/birds", "data/backup/birds")


def images_and_masks():
    table("labels.csv", ("file", "label"), base_names(scatter("images/{n}.png")))
    scatter("masks/{n}.png")


def link(name):
    Path("data", name).symlink_to("../gone")


@pytest.mark.parametrize(
    ("write", "message", "keys"),
    [
        (copy_within, r"holds the classes again \(birds/auk/.* a copy", {"classes": list(BIRDS)}),
        (copy_beside, "holds the classes again.* a copy", {"train": "birds"}),
        (selection_beside, r"most images of auk, best are in another folder", {"classes": list(BIRDS)}),
        (lambda: (scatter("set/train/{c}/{n}.png"), scatter("shots/{n}.png")), "further folders", {"train": "set"}),
        (lambda: (scatter("train/{c}.{n}.png"), scatter("test1/{n}.png")), "no class", {"train": "train/CLASS.*.png"}),
        (images_and_masks, r"kinds of file.*labels\.csv may hold", {"train": "images", "labels": "labels.csv"}),
        (lambda: (scatter("{c}/{n}.png"), Path("data/owl").symlink_to("owl")), "owl is a link to owl", None),
        (lambda: scatter("fold{h}/{c}/{n}.png"), "fold0, fold1 hold further folders", {"train": "fold*"}),
        (lambda: (scatter("{c}/{n}.png"), link("owl")), r"owl is a link to \.\./gone", None),
        (lambda: (scatter("{c}/{n}.png"), put("owl/1.dcm", "")), "owl may be a class", {"classes": list(BIRDS)}),
        (lambda: (scatter("train/{c}/{n}.png"), link("test")), r"test is a link to \.\./gone", None),
        (lambda: scatter("{c}_{n}.png"), r"no class folders or labels for auk_0\.png", {"train": "CLASS_*"}),
        (lambda: (scatter("train/{n}.png"), scatter("test/{n}.png")), "no class folders or labels for train/", None),
        (lambda: (scatter("train/{c}/{n}.png"), scatter("rest/{c}/{n}.png")), "rest, train hold", {"train": "train"}),
        (lambda: [scatter(s + "_{h}/{c}/{n}.png") for s in ("train", "val")], "like splits", {"train": "train_*"}),
        (lambda: [put(f"{name}.tar.gz", "") for name in BIRDS], r"only auk\.tar\.gz.*Unpack any archives", None),
        (lambda: scatter("{c}/{n}.dcm"), r"no image files, only auk/0\.dcm", None),
    ],
)
def test_an_ambiguous_layout_is_refused_and_its_keys_read_it(write, message, keys):
    write()
    with pytest.raises(BadInput, match=message):
        load()
    if keys:
        assert_read(load(**keys), 4, 2)


@pytest.mark.parametrize("packed", [False, True])
def test_a_broken_link_to_a_file_is_refused_only_if_the_file_is_read(packed):
    scatter("{c}/{n}.png")
    link("licence.txt")
    link("jay/unfetched.png")
    path = shutil.make_archive("a", "tar", "data") if packed else "data"
    assert_read(load(path, classes=["auk", "emu"]), 4, 2, BIRDS[:2])
    with pytest.raises(BadInput, match=r"jay/unfetched\.png is a link to \.\./gone, which is missing"):
        load(path)


def test_links_in_a_tar_are_followed_to_files_and_a_linked_class_is_not_lost():
    scatter("{c}/{n}.png")
    Path("data/auk/0.png").rename("data/.store.png")
    Path("data/auk/0.png").symlink_to("../.store.png")
    assert load(shutil.make_archive("a", "gztar", "data")).fingerprint == load().fingerprint
    Path("data/jay").rename("jay")
    Path("data/jay").symlink_to("../jay")
    with pytest.raises(BadInput, match=r"jay is a link to \.\./jay"):
        load(shutil.make_archive("b", "tar", "data"))


def test_a_copy_beside_the_splits_is_left_out_only_by_a_key():
    for split in ("train", "test"):
        scatter(split + "/{c}/{n}.png")
        shutil.copytree(f"data/{split}", f"data/data/{split}")
    with pytest.raises(BadInput, match=r"data/test/auk/0\.png.*dataset\.train to train, and dataset\.test to test"):
        load()
    assert_read(load(train="train", test="test"), 6, 6)


def test_copies_of_training_images_are_left_out_of_the_test_split(capsys):
    scatter("train/{c}/{n}.png")
    scatter("test/{c}/{n}.png", 2)
    clean = load()
    Image.open("data/train/emu/1.png").save("data/test/emu/again.bmp")
    assert load().fingerprint == clean.fingerprint
    found = "1 of the 7 test images (test/emu/again.bmp = train/emu/1.png)"
    assert f"{found}, which are left out" in capsys.readouterr().err
    as_given = load(order="source")
    assert len(as_given.test) == 7 and found in as_given.warnings[0]
    shutil.rmtree("data/test")
    shutil.copytree("data/train", "data/test")
    with pytest.raises(BadInput, match=r"auk has 0 test images.*dataset\.train alone"):
        load()
    assert_read(load(train="train"), 4, 2)


@pytest.mark.parametrize(
    ("file", "sign"),
    [
        (lambda n: f"s{n // 12}/{n}", "runs of 12"),
        (lambda n: f"{n // 10}/img_{n + 1:04}", "runs of 10"),
        (lambda n: f"{n // 12}/{BIRDS[n % 3]}_{n}", "files named auk, emu, jay"),
        (lambda n: f"{'0f'[n % 2]}/{'0f'[n % 2]}{n:031x}", "the start of their files' names"),
        (lambda n: f"{n // 12}/{n}", None),
        (lambda n: f"{n % 3}/{('IMG', 'DSC')[n % 2]}_{n}", None),
        (lambda n: f"s{n // 12}/{n % 12}", None),
        (lambda n: f"c{n % 2}/img_{n}", None),
    ],
)
def test_numbered_folders_are_classes_unless_their_files_show_them_to_be_shards(file, sign):
    for number in range(24):
        put(f"{file(number)}.png", encoded(marked(0)))
    if sign:
        with pytest.raises(BadInput, match=rf"look like shards.*{sign}.*dataset\.train to CLASS"):
            load()
    assert load(train="CLASS" if sign else None).class_names == sorted(folder.name for folder in Path("data").iterdir())


def test_stylegans_labels_are_read_and_its_shards_never_are():
    rows = scatter("0000{h}/img{n:08}.png", names=("0", "1", "2"))
    put("dataset.json", json.dumps({"labels": [[file, int(label)] for file, label in rows]}))
    dataset = load(shutil.make_archive("packed", "zip", "data"))
    assert_read(dataset, 4, 2, "012")
    assert not dataset.warnings
    poses = [[file, [0.5, number]] for number, (file, _) in enumerate(rows)]
    for text, message in [('{"labels": null}', "no labels"), ("{", "not valid JSON"), (poses, "not one class")]:
        put("dataset.json", text if isinstance(text, str) else json.dumps({"labels": text}))
        with pytest.raises(BadInput, match=rf"dataset\.json.*{message}"):
            load()


def test_the_hubs_image_folders_need_no_keys():
    table("train/metadata.csv", ("file_name", "label"), base_names(scatter("train/{n}.png")))
    rows = base_names(scatter("validation/{n}.png", 3))
    put("validation/metadata.jsonl", "\n".join(json.dumps({"label": c, "file_name": file}) for file, c in rows))
    table("test/metadata.csv", ("file_name", "label"), [(file, -1) for file, _ in base_names(scatter("test/{n}.png"))])
    dataset = load()
    assert_read(dataset, 6, 3)
    assert not dataset.warnings


def test_a_table_beside_class_folders_is_doubted_only_if_it_disagrees():
    rows = scatter("{c}/{n}.png")
    table("metadata.csv", ("file_name", "label"), [(file, BIRDS.index(name)) for file, name in rows])
    assert_read(dataset := load(), 4, 2)
    assert not dataset.warnings
    table("sites.csv", ("file", "site"), [(file, number // 9) for number, (file, _) in enumerate(rows)])
    with pytest.raises(BadInput, match=r"sites\.csv may hold the labels.*dataset\.train to CLASS"):
        load()
    assert load(train="CLASS").fingerprint == dataset.fingerprint


def test_a_column_that_agrees_with_the_folders_does_not_outvote_the_column_of_labels():
    rows = scatter("{h}/{n}.png")
    table("notes.csv", ("file", "site", "label"), [(file, file[0], label) for file, label in rows])
    for keys in ({}, {"classes": [0, 1]}):
        with pytest.raises(BadInput, match=r"set dataset\.labels to notes\.csv"):
            load(**keys)
    assert_read(load(labels="notes.csv"), 4, 2)


def test_a_table_that_is_not_about_files_does_not_stop_class_folders():
    scatter("train/{c}/{n}.png", names=("01", "02"))
    scatter("test/{n}.png")
    table("metadata.csv", ("code", "meaning"), [("x", "stop"), ("y", "give way")])
    assert_read(load(), 4, 2, ("01", "02"))


def test_the_hubs_labels_win_over_shards_and_a_key_decides_between_them_and_other_folders():
    rows = scatter("camera {h}/{n}.png")
    table("metadata.csv", ("file_name", "label"), rows)
    assert_read(load(), 4, 2)
    assert load(train="CLASS").class_names == ["camera 0", "camera 1"]
    table("metadata.csv", ("file_name", "label"), base_names(rows))
    Path("data/camera 0").rename("data/paris")
    with pytest.raises(BadInput, match=r"set dataset\.labels to metadata\.csv.*dataset\.train to CLASS"):
        load()
    assert_read(load(labels="metadata.csv"), 4, 2)


def test_the_command_says_what_was_read_and_its_block_reads_the_same(capsys):
    rows = scatter("part_{h}/{n}.png", names=("007", "no: yes", "é"))
    table("the #1.csv", ("image", "true", "site"), [(Path(f).stem + ".png", c, len(f)) for f, c in rows])
    assert "the #1.csv may hold the labels" in refusal(capsys, command("dataset", "data"))
    assert command("dataset", "data", "labels=the #1.csv", "dataset.label_column=true", "resolution=16") == 0
    said, _, block = capsys.readouterr().out.partition("\n\n")
    assert "007 (4 + 2)" in said and "8×8 px" in said and "labels from the #1.csv" in said
    dataset = load_dataset(DatasetSettings(**yaml_files.parse(block, "block")["dataset"]))
    assert dataset.fingerprint in said
    sheet = np.asarray(Image.open("contact-sheet.png"))
    assert (sheet == dataset.test.images[-1, 8, 8]).all(axis=2).sum() >= 16
    assert "unknown key" in refusal(capsys, command("dataset", "data", "lables=x.csv"))


def test_the_contact_sheet_never_lands_among_the_images(monkeypatch):
    scatter("{c}/{n}.png")
    monkeypatch.chdir("data/auk")
    assert command("dataset", "..") == 0
    assert len(list(Path("..").rglob("*.png"))) == 18


def test_the_contact_sheet_replaces_only_an_unedited_sheet(capsys):
    scatter("{c}/{n}.png")
    sheet, contents = Path("contact-sheet.png"), []
    for classes in (2, 3):
        assert command("dataset", "data", f"classes={classes}") == 0
        contents.append(sheet.read_bytes())
    assert contents[0] != contents[1]
    Image.open(sheet).rotate(180).save(sheet)
    edited = sheet.read_bytes()
    assert command("dataset", "data") == 0 and sheet.read_bytes() == edited
    assert "choose another name" in refusal(capsys, command("dataset", "data", "--out", sheet))
    assert sheet.read_bytes() == edited
    assert [command("dataset", "data", "--out", "new.png") for _ in range(2)] == [0, 0]


def test_both_commands_print_examples_and_warnings_even_from_the_cache(capsys, monkeypatch):
    table("metadata.csv", ("file", "label"), [*scatter("{c}_{n}.png"), ("lost.png", "auk")])
    experiment = tiny_experiment(dataset={"name": "custom", "path": "data", "resolution": 8})
    for attempt in ("dataset", "dataset", "run"):
        assert (run(experiment, "--dry-run") if attempt == "run" else command("dataset", "data", "resolution=8")) == 0
        printed = "".join(capsys.readouterr())
        assert re.findall(r"(\w+)_\d+\.png → (\w+)", printed) == [(bird, bird) for bird in BIRDS]
        assert "WARNING: metadata.csv has 1 row with no image file" in printed
        monkeypatch.setattr("bench.data.prepare.open_images", None)  # from here on, only the cache can answer
