"""Check that this device trains and evaluates correctly, and estimate an experiment's time and memory on it."""

import argparse
import sys

from bench.common.errors import exit_status


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.check", description=__doc__)
    parser.add_argument(
        "experiment", nargs="?", default="cifar10_all", help="a YAML file or a bundled name (default: cifar10_all)"
    )
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="settings, such as train.precision=bf16")
    args = parser.parse_args(argv)

    from bench.config.load import load_experiment
    from bench.pipeline.command import check

    return 0 if check(load_experiment(args.experiment, args.overrides)) else 1


if __name__ == "__main__":
    sys.exit(exit_status(main))
