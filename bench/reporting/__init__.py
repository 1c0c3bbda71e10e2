"""Presents what `bench.analysis` finds as tables, verdicts, figures and a web page. It computes no statistics."""
