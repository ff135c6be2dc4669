"""Batch scoring of many files: worker processes, result formats, the journal and resuming."""
