"""Manifests, the clips that they list, and their assignment to splits and folds."""
