from bench.evaluation.feature_networks import find_weights, is_at_hand, load_extractor  # noqa: F401  MOVED
