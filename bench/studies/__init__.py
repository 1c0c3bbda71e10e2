"""The studies that the commands `bench.oracle` and `bench.speed` run."""
