"""What a metric is, the built-in ones, and their mathematics. Only computing one imports torch."""
