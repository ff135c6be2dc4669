"""Conversion of score files into the rows of metrics.csv and the per-clip score table."""
