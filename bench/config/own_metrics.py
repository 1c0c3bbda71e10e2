"""An experiment's metrics, the user's own among them."""

import re
from collections.abc import Mapping

from bench.common.errors import BadInput
from bench.config.plugins import Plugin, load_metric, read_plugin
from bench.config.settings import EvalSettings, metric_name
from bench.metrics.catalog import BUILT_IN, Kinds
from bench.metrics.contract import MetricFunction
from bench.store.columns import RESERVED_METRIC_NAMES


def read_own_metrics(settings: EvalSettings) -> dict[str, Plugin]:
    plugins = {}
    for reference in (each for each in settings.metrics if ":" in each):
        try:
            name = metric_name(reference)
            if name in RESERVED_METRIC_NAMES or not re.fullmatch(r"[A-Za-z]\w{0,59}(?<!_per_class)", name, re.ASCII):
                raise BadInput(f"{name!r} cannot be a metric's name in files and tables; rename the function")
            plugins[name] = read_plugin(reference)
            load_metric(plugins[name])
        except BadInput as error:
            raise BadInput(f"eval.metrics: {error}") from None
    return plugins


def metric_functions(settings: EvalSettings, own: Mapping[str, Plugin]) -> dict[str, MetricFunction]:
    return {name: load_metric(own[name]) if name in own else BUILT_IN[name] for name in settings.metric_names}


def metric_kinds(settings: EvalSettings, own: Mapping[str, Plugin]) -> Kinds:
    return {name: function.kind for name, function in metric_functions(settings, own).items()}
