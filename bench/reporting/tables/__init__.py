"""The tables of a report, as plain text cells and as CSV files."""
