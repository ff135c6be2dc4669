"""The positional arguments of `earmark search` and `earmark annotate`."""

from argparse import Namespace

from earmark.archive.index.connection import is_index


def split_inputs(options: Namespace) -> tuple[list[str], list[str]]:
    """Return the indexes and the examples, which only the files' contents tell apart."""
    index_paths = [options.index, *filter(is_index, options.examples)]
    return index_paths, [path for path in options.examples if path not in index_paths[1:]]
