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

    from bench.backbones.networks import likely_shape
    from bench.common.hardware import check_precision, choose_device, set_up_process
    from bench.config.load import load_runs
    from bench.device_check.cost import DataSize
    from bench.device_check.report import check_experiment
    from bench.pipeline.command import slots
    from bench.pipeline.resolve import with_datasets, with_recipes

    runs = with_recipes(load_runs(args.experiment, args.overrides))
    settings, scenarios = runs[0].scenario.settings, []
    device = choose_device(settings.device)
    workers = slots(settings, device, len(runs), jobs=None)
    set_up_process(device, workers[0].threads)  # as many threads as a run would have
    for precision in {run.train.precision for run in runs}:
        check_precision(precision, device)
    for own, dataset in with_datasets(runs, download=False):
        assumed = DataSize(likely_shape(own[0].scenario.settings.dataset), 50_000, 10_000)
        if dataset is None:
            print(f"The data is not here, so it is taken to be 60,000 images of {assumed.shape.described()}.")
        scenarios.append((own, DataSize.of(dataset) if dataset else assumed))
    return 0 if check_experiment(scenarios, device, len(workers)) else 1


if __name__ == "__main__":
    sys.exit(exit_status(main))
