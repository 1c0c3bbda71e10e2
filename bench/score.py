"""Compute an experiment's metrics for any images with conditions, and print them as JSON."""

import argparse
import json
import sys

from bench.common.errors import exit_status


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.score", description=__doc__)
    parser.add_argument("experiment", help="a YAML file, a bundled experiment, or a results folder's experiment.yaml")
    parser.add_argument(
        "overrides", nargs="*", metavar="KEY=VALUE", help="such as eval.metrics=[fid,kid] or images.value_range=[-1,1]"
    )
    parser.add_argument("--images", required=True, metavar="PATH", help="a folder, archive, .npz or Parquet file")
    args = parser.parse_intermixed_args(argv)

    from bench.common.progress import terminal_progress
    from bench.config.load import load_runs
    from bench.pipeline.score_images import score_images

    image_keys = [override for override in args.overrides if override.startswith("images.")]
    runs = load_runs(args.experiment, [each for each in args.overrides if each not in image_keys])
    with terminal_progress():
        scores = score_images(runs, args.images, image_keys)
    lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in scores.items())
    print("{\n" + ",\n".join(lines) + "\n}")
    errors = [error for each in (scores, *scores.get("also", [])) for error in each.get("errors", [])]
    for error in errors:
        print(f"error: {error}", file=sys.stderr)
    return 1 if errors else 0


if __name__ == "__main__":
    sys.exit(exit_status(main))
