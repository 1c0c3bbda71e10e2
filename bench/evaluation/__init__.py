"""Feature networks, the evaluation classifier (`eval.judge`), and the metrics that are computed from them."""
