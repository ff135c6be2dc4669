"""Side-by-side timings of earmark and its peers. Run with `python -m benchmarks`."""
