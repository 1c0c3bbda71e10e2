"""Stored results → statistics → tables, verdicts, figures and a page. Nothing here needs torch."""
