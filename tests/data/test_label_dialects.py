"""Known labels, written in random dialects, are read exactly or refused. They are never misread."""

import random
from pathlib import Path

from made_up_data import put, settings_of

from bench.common.errors import BadInput
from bench.data.prepare import open_images

COUNT = 18
CLASS_NAMES = [
    ("auk", "emu", "jay"),
    ("0", "1", "2"),
    ("-1", "1"),
    ("737-800", "Piper 28", "Piper 32"),
    ("little auk", "great auk", "blue jay"),
    ("auk, little", "auk, great", "emu"),
    ("auk,little", "auk,great", "jay,blue"),
    ("a;b", "c|d", "é's"),
    ("Cessna 172", "Cessna 208", "Boeing 747"),
    ("0,5", "2,5", "1,5"),
    ("#auk", "emu", "jay"),
]
FILE_NAMES = {"numbers": "{:04}.png", "words": "img_{}.jpg", "spaces": "scan {} b.png", "hashes": "#{}a.png"}
TITLES = ["Birds", "Birds of 2024", "Survey 12", "Bird class list, 2nd edition", "Labels", "exported;by;hand", ""]
TITLES += ["Image class labels", "Image class list", "File with labels", "Our labels", "List of image labels"]
COMMENTS = ["# made by a script", "#ID: 1:3 Class ids", "# see 12 for more", "#label", "# a, b, c", "#"]


def write_images():
    """The reader lists images without opening them, so empty files will do."""
    for folder, pattern in FILE_NAMES.items():
        for number in range(COUNT):
            put(f"{folder}/images/{pattern.format(number)}", "")


def random_table(seed):
    """A table's text, the keys to read it with, each file's true label, and whether the table is well formed."""
    rng = random.Random(seed)
    folder, classes, separator = rng.choice(list(FILE_NAMES)), rng.choice(CLASS_NAMES), rng.choice(",;\t|   ")
    numbers = rng.sample(range(COUNT), COUNT)
    labels = {f"images/{FILE_NAMES[folder].format(n)}": classes[n % len(classes)] for n in numbers}
    if rng.random() < 0.3:
        labels = dict(sorted(labels.items(), key=lambda item: item[1]))
    spelling = rng.choice([str, lambda file: Path(file).name, lambda file: Path(file).stem])
    file_header, label_header = rng.choice(["file", "image_id", "scan"]), rng.choice(["label", "Class", "kind"])
    files = list(labels)
    columns = {file_header: list(map(spelling, labels)), label_header: list(labels.values())}
    for name in rng.sample(["seen", "site"], rng.randint(0, 2)):  # a shift by one column would read these as labels
        values = rng.choice([("-1", "1"), ("north", "south")])
        columns[name] = [rng.choice(values) for _ in labels]
    if rng.random() < 0.3:
        columns["note"] = [rng.choice(["", "blurry"]) for _ in labels]
    order = rng.sample(list(columns), len(columns))
    if numbered := rng.random() < 0.3:  # row numbers also name the images in the folder "numbers"
        order.insert(0, rng.choice(["id", "index"]))
        columns[order[0]] = list(map(str, range(COUNT)))
    if rng.random() < 0.2:  # a row whose image is missing
        lost = rng.randrange(1, COUNT)
        columns[file_header][lost] = spelling(f"images/{FILE_NAMES[folder].format(99)}")
        del labels[files[lost]]
    quoting = rng.choice(["needed", "all", "none"])
    header = rng.choice([order, order, [], order[1:] if order[0] == file_header else order])
    unnamed_first = 0 < len(header) < len(order)
    if header == order and order[-1] in ("seen", "site") and quoting != "all" and rng.random() < 0.3:
        header = rng.choice([order[:-1], [order[0], "", *order[1:]] if separator == "\t" else order[:-1]])
    padding = rng.choice(["", " ", "  "]) * (separator != "\t")
    ending = rng.choice(["", "", " ", separator])

    def line(cells):
        needed = {c for c in cells if separator in c or c.startswith("#")} if quoting == "needed" else set()
        quoted = (f'"{c}"' if quoting == "all" or c in needed or (not c and separator == " ") else c for c in cells)
        return (separator + padding).join(quoted) + rng.choice([ending, ending, ""])

    rows = [line(cells) for cells in zip(*(columns[name] for name in order), strict=True)]
    mark = rng.choice(["", "", "", "", "# ", "#"])
    if mark:  # a row that is commented out
        index = rng.randrange(COUNT)
        rows[index] = mark + rows[index]
        labels.pop(files[index], None)
    if rng.random() < 0.2:
        rows.insert(rng.randrange(COUNT), rng.choice([*COMMENTS, ""]))
    above = rng.sample(TITLES + COMMENTS, rng.choice([0, 0, 1, 2]))
    if unnamed_first and rng.random() < 0.7:
        above.append(rng.choice(["12", "202599"]))  # CelebA's count of rows
    text = rng.choice(["\n", "\r\n"]).join([*above, *[line(header)] * bool(header), *rows, ""])

    split_cells = quoting == "none" and any(separator in cell for cells in columns.values() for cell in cells)
    # Unquoted commas make further columns by CSV's own rules, so a number is then true of neither. Spaces need not.
    has_number = not split_cells or separator == " "
    choices = [None, *[label_header] * bool(header), *[str(order.index(label_header) + 1)] * has_number]
    key = rng.choice(choices)
    well_formed = not split_cells and header in (order, []) and (key or len(order) == 2)
    bare_hash = mark == "#" or (quoting == "none" and "#auk" in classes and order[0] == label_header)
    fractions = "0,5" in classes and not key  # they are taken for measurements, unless the key says otherwise
    if bare_hash or fractions or (numbered and folder == "numbers"):
        well_formed = False
    if separator == " " and "Survey 12" in above:  # this title could also be the row of 0012.png
        well_formed = False
    if separator == " " and len(order) > 2 and key != label_header:  # the words may be of one name
        well_formed = False
    return text, {"path": f"data/{folder}", "labels": "../labels.txt", "label_column": key}, labels, well_formed


def read_labels(keys):
    with open_images(settings_of(**keys)) as images:
        return {name: images.class_names[label] for name, label in zip(images.names, images.labels, strict=True)}


def test_a_table_in_any_dialect_is_read_exactly_or_refused():
    write_images()
    outcomes = []
    for seed in [*range(600), 1133, 1833, 3286, 5109]:  # the last are rare tables that are easy to misread
        text, keys, labels, well_formed = random_table(seed)
        put("labels.txt", text)
        try:
            assert read_labels(keys) == labels, f"seed {seed}, {keys}:\n{text}"
            outcomes.append("read")
        except BadInput as error:
            assert not well_formed, f"seed {seed}, {keys}: {error}\n{text}"
            outcomes.append("refused")
    assert min(outcomes.count("read"), outcomes.count("refused")) > 80
