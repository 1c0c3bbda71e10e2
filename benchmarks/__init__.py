"""Comparisons with other libraries and other checkouts. Run them from a clone: python -m benchmarks.NAME --help"""
