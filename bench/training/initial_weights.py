from bench.training.weights import continued, find_initial_weights, fresh_layers, load_initial_weights  # noqa: F401  MOVED
