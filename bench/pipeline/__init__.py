"""Joins the parts: what an experiment still lacks, the tasks that supply it, and their launch."""
