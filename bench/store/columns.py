"""The names that DataFrames and stored rows use, and that a user's option or metric therefore cannot have."""

from bench.metrics.catalog import SCALAR_METRICS

KEYS = ["experiment", "scenario", "design", "variant", "seed"]
# A swept option that has one of these names gets the column options.NAME.
OWN_COLUMNS = {
    *KEYS,
    *SCALAR_METRICS,
    *("protocol", "features", "step", "status", "health", "class"),
    *("discriminator_parameters", "training_seconds", "generator", "discriminator"),
    *("generator_gradient_norm", "discriminator_gradient_norm", "held_out_score", "label_effect", "seen_advantage"),
    *("real_score", "fake_score", "real_accuracy", "fake_accuracy"),
}
RESERVED_METRIC_NAMES = OWN_COLUMNS | {
    *("confusion", "diagnostics", "metric_sources", "crc"),
    *(
        "split",
        "count",
        "held_out",
        "metrics",
        "baselines",
        "classes",
        "headings",
        "also",
        "errors",
        "seeds",
        "parameters",
        "time",
    ),
}
