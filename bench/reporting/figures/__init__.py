"""The figures of a report. Only reports with figures import this package, because seaborn is slow to import."""
