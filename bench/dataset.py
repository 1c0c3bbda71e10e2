"""Show how a dataset is read, without training: its classes, splits, example labels and a contact sheet."""

import argparse
import sys
from pathlib import Path

from bench.common.errors import BadInput, exit_status
from bench.common.files import cache_root
from bench.common.written_files import is_users, record_written


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.dataset", description=__doc__)
    parser.add_argument(
        "path", metavar="PATH", help="a folder, archive, .npz or Parquet file, or a name such as digits"
    )
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="dataset keys, such as labels=metadata.csv")
    parser.add_argument("--out", type=Path, metavar="FILE", help="the contact sheet (default: contact-sheet.png)")
    args = parser.parse_intermixed_args(argv)
    if args.out and (args.out.suffix.lower() != ".png" or args.out.is_dir()):
        raise BadInput(f"--out: {args.out} should be a .png file")
    if args.out and is_users(args.out):
        raise BadInput(f"--out: {args.out} exists and is not an unedited sheet; choose another name, or remove it")

    from bench.common.progress import terminal_progress
    from bench.config import yaml_files
    from bench.config.overrides import dataset_settings
    from bench.data.images import save_contact_sheet
    from bench.data.listed_images import print_warnings
    from bench.data.prepare import obtain_dataset

    settings = dataset_settings(args.path, args.overrides)
    with terminal_progress():
        dataset, summary = obtain_dataset(settings, classes_shown=None)
    sheet = args.out or Path("contact-sheet.png")
    is_among_images = settings.path and Path.cwd().is_relative_to(Path(settings.path).resolve())
    if not args.out and (is_among_images or is_users(sheet)):
        sheet = cache_root() / f"contact-sheet-{dataset.fingerprint}.png"
    save_contact_sheet(sheet, dataset)
    record_written(sheet)
    keys = settings.model_dump(exclude_defaults=True) | {"resolution": settings.resolution}
    block = yaml_files.dump({"dataset": keys})
    text = f"{summary}\n  fingerprint: {dataset.fingerprint}\n  contact sheet: {sheet}\n\n{block}"
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), end="", flush=True)
    print_warnings(dataset.warnings)
    return 0


if __name__ == "__main__":
    sys.exit(exit_status(main))
