"""Sample from a trained generator: a grid, an interpolation between two classes, or images in class folders."""

import argparse
import sys
from pathlib import Path

from bench.common.errors import BadInput, exit_status

MAX_TILES, MAX_IMAGES = 10_000, 1_000_000


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.sample", description=__doc__)
    parser.add_argument("run", help="a run's folder, such as results/NAME/runs/DESIGN/seed-0")
    parser.add_argument("--out", type=Path, required=True, metavar="PATH", help="a .png file; with --count, a folder")
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("--classes", nargs="+", metavar="CLASS", help="classes to show (default: the first 100)")
    kind.add_argument("--morph", nargs=2, metavar=("FROM", "TO"), help="interpolate between two classes in each row")
    kind.add_argument("--count", type=int, metavar="N", help="write N class-balanced images as class folders")
    parser.add_argument("--columns", type=int, default=8, metavar="N", help="columns of a grid or morph (default: 8)")
    parser.add_argument("--rows", type=int, default=8, metavar="N", help="rows of a morph (default: 8)")
    parser.add_argument("--step", type=int, help="use the generator of this evaluation step (default: the latest)")
    parser.add_argument(
        "--seed", type=int, help="seed of the latents (default: the run's seed, which gives the evaluated samples)"
    )
    args = parser.parse_args(argv)
    if args.count is None:
        if args.out.suffix.lower() != ".png" or args.out.is_dir():
            raise BadInput(f"--out: {args.out} should be a .png file; for class folders, add --count N")
        if min(args.rows, args.columns) < 1:
            raise BadInput("--rows and --columns: should be 1 or more")
    elif not 1 <= args.count <= MAX_IMAGES:
        raise BadInput(f"--count: should be from 1 to {MAX_IMAGES:,}")
    elif args.out.exists() and (args.out.is_file() or any(args.out.iterdir())):
        raise BadInput(f"--out: {args.out} is not an empty folder; old and new images would mix")

    from bench.common.gpus import why_unusable
    from bench.common.hardware import choose_device, set_up_process, tf32, usable_cores
    from bench.common.progress import terminal_progress
    from bench.data.images import save_grid, write_class_folders
    from bench.data.listing import class_index
    from bench.store.run_folder import find_run
    from bench.training import sampling
    from bench.training.weights import load_generator

    device = choose_device("cpu" if why_unusable() else "auto")  # a CPU is fast enough for sampling
    set_up_process(device, usable_cores())
    record, generator = find_run(args.run)[1], load_generator(args.run, args.step).to(device)
    names, seed = record.dataset["class_names"], record.seed if args.seed is None else args.seed
    classes = [class_index(word, names, args.run) for word in args.morph or args.classes or names[:100]]
    if args.count is None and args.columns * (args.rows if args.morph else len(classes)) > MAX_TILES:
        raise BadInput(f"a picture holds at most {MAX_TILES:,} images; for more, use --count")
    try:
        with tf32(False), terminal_progress() as progress:
            if args.count:
                batches = sampling.evaluation_samples(generator, seed, args.count)
                images = (image for batch in batches for image in batch.cpu().numpy())
                labels = sampling.balanced_labels(args.count, len(names)).tolist()
                write_class_folders(args.out, images, labels, names, progress)
            elif args.morph:
                save_grid(args.out, sampling.morph_grid(generator, seed, classes, args.rows, args.columns))
            else:
                save_grid(args.out, sampling.class_grid(generator, seed, classes, args.columns))
    except sampling.Diverged:
        raise BadInput(f"{args.run}: this generator has diverged; try an earlier --step") from None
    print(args.out)
    return 0


if __name__ == "__main__":
    sys.exit(exit_status(main))
