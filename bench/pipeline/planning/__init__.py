"""Decides what a results folder lacks, and writes that plan into it. Nothing here trains or evaluates."""
