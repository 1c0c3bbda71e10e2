from benchmarks.scoring import RandomFeatures, ScoringSize, synthetic_scorer, time_scoring  # noqa: F401  MOVED
