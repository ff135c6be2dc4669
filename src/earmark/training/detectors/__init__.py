"""Event detectors: their training data, their training and their thresholds."""
