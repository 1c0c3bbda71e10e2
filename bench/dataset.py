"""Show how a dataset is read, without training: its classes, splits, example labels and a contact sheet."""

import argparse
import sys
from pathlib import Path

from bench.common.errors import BadInput, exit_status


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

    from bench.common.progress import terminal_progress
    from bench.data.prepare import dataset_title, obtain_dataset
    from bench.data.summary import print_warnings, save_contact_sheet, sheet_path, summary
    from bench.data.typed_keys import dataset_block, typed_settings

    settings = typed_settings(args.path, args.overrides, "dataset")
    with terminal_progress():
        dataset, account = obtain_dataset(settings)
    sheet = sheet_path(dataset, settings.path, args.out)
    save_contact_sheet(sheet, dataset)
    text = summary(dataset_title(settings), dataset, account, classes_shown=dataset.num_classes)
    text += f"\n  fingerprint: {dataset.fingerprint}\n  contact sheet: {sheet}\n\n{dataset_block(settings)}"
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), end="", flush=True)
    print_warnings(dataset.warnings)
    return 0


if __name__ == "__main__":
    sys.exit(exit_status(main))
