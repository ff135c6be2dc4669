"""Training of classifiers, their fusion and event detectors, from in-memory datasets."""
