"""Sample from a trained generator: a grid, an interpolation between two conditions, or many images."""

import argparse
import sys
from pathlib import Path

from bench.common.errors import BadInput, exit_status
from bench.common.written_files import is_users, record_written

MAX_IMAGES = 1_000_000


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.sample", description=__doc__)
    parser.add_argument("run", help="a run's folder, such as results/NAME/runs/DESIGN/seed-0")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="PATH", help="a .png file; with --count, a folder or an .npz file"
    )
    given = parser.add_mutually_exclusive_group()
    given.add_argument(
        "--classes", "--conditions", dest="conditions", nargs="+", metavar="Y",
        help="the conditions to use: classes (default: the first 100), NAME=VALUE,…, an .npy file, or image files",
    )  # fmt: skip
    given.add_argument(
        "--morph", nargs=2, metavar=("FROM", "TO"), help="interpolate between two conditions in each row"
    )
    parser.add_argument("--count", type=int, metavar="N", help="write N images; by default those that are evaluated")
    parser.add_argument("--columns", type=int, default=8, metavar="N", help="columns of a grid or morph (default: 8)")
    parser.add_argument("--rows", type=int, default=8, metavar="N", help="rows of a morph (default: 8)")
    parser.add_argument("--step", type=int, help="use the generator of this evaluation step (default: the latest)")
    parser.add_argument(
        "--seed", type=int, help="seed of the latents (default: the run's seed, which gives the evaluated samples)"
    )
    parser.add_argument(
        "--trust-code", action="store_true", help="run a backbone's stored Python, even if it is not your own file"
    )
    args = parser.parse_args(argv)
    if args.count is None:
        if args.out.suffix.lower() != ".png" or args.out.is_dir():
            raise BadInput(f"--out: {args.out} should be a .png file; for class folders, add --count N")
        if min(args.rows, args.columns) < 1:
            raise BadInput("--rows and --columns: should be 1 or more")
    elif args.morph:
        raise BadInput("--morph: it draws one picture; leave out --count")
    elif not 1 <= args.count <= MAX_IMAGES:
        raise BadInput(f"--count: should be from 1 to {MAX_IMAGES:,}")
    elif args.out.suffix != ".npz" and args.out.exists() and (args.out.is_file() or any(args.out.iterdir())):
        raise BadInput(f"--out: {args.out} is not an empty folder; old and new images would mix")
    if args.out.is_file() and is_users(args.out):
        raise BadInput(f"--out: {args.out} exists, and bench.sample did not write it as it is; choose another name")

    from bench.pipeline.sample_run import RunSampler

    sampler = RunSampler(args.run, args.step, args.seed, args.trust_code)
    if args.count:
        sampler.write_images(args.out, args.conditions, args.count)
    elif args.morph:
        sampler.draw_morph(args.out, args.morph, args.rows, args.columns)
    else:
        sampler.draw_grid(args.out, args.conditions, args.columns)
    if args.out.is_file():
        record_written(args.out)
    print(args.out)
    return 0


if __name__ == "__main__":
    sys.exit(exit_status(main))
