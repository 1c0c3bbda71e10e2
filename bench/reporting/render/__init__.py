"""Turns tables into Markdown, LaTeX, HTML and terminal output. Names that users chose always stay plain text."""
