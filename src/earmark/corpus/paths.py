"""Conversion between a manifest's path cells and file system paths."""

# pathlib would take most of the time of reading a long manifest.
# ruff: noqa: PTH100, PTH111, PTH118

import os
import re
import unicodedata
from pathlib import Path
from urllib.parse import unquote

# These characters do not survive a round trip through a table cell.
_UNSAFE_CHARACTER = re.compile(r"[\x00-\x1f\\\udc80-\udcff]|\s\Z")


class ManifestDirectory:
    """The directory of `manifest`, against which its relative paths are resolved."""

    def __init__(self, manifest: str | Path) -> None:
        directory = Path(manifest).parent
        self._absolute_prefix = os.path.join(os.path.abspath(directory), "")
        # Symbolic links are resolved, so that ".." means what it does to the operating system.
        self._real_prefix = os.path.join(os.path.realpath(directory), "")

    def resolve_path(self, cell: str) -> tuple[str, str, str]:
        """Return the absolute path, `cell` with forward slashes, and a relocatable name."""
        if cell.startswith("file:///"):  # A URI can encode any name, even one that is not UTF-8.
            return unquote(cell.removeprefix("file://"), errors="surrogateescape"), cell, cell
        name = cell.replace("\\", "/")
        portable_name = os.path.normpath(name)
        if portable_name.startswith("/"):
            path = portable_name
            portable_name = self._get_relative_path(path) or path
        elif name.startswith("~/"):
            path = os.path.expanduser(portable_name)
        elif portable_name.startswith(".."):
            path = os.path.normpath(self._real_prefix + portable_name)
        else:
            path = self._real_prefix + portable_name
        if not name.isascii():
            return resolve_unicode_path(path), name, unicodedata.normalize("NFC", portable_name)
        return path, name, portable_name

    def format_path(self, path: str) -> str:
        """Return the cell for `path`: relative, unless it shares no ancestor with the manifest."""
        path = os.path.abspath(path)
        if (cell := format_path_cell(path)) != path:
            return cell
        name = self._get_relative_path(path)
        if name is None:
            has_common_ancestor = Path(path).parts[:2] == Path(self._real_prefix).parts[:2]
            name = os.path.relpath(path, self._real_prefix) if has_common_ancestor else path
        return ("./" if name.startswith(("~/", " ")) else "") + name.replace(os.sep, "/")

    def _get_relative_path(self, path: str) -> str | None:
        for prefix in (self._real_prefix, self._absolute_prefix):
            if path.startswith(prefix):
                return path.removeprefix(prefix)
        return None


def format_path_cell(path: str) -> str:
    """Return the absolute `path` unchanged, or as a URI if a table cell cannot represent it."""
    return Path(path).as_uri() if _UNSAFE_CHARACTER.search(path) else path


def resolve_unicode_path(path: str) -> str:
    """Return `path` in the Unicode normal form that exists on disk, or unchanged if none does.

    macOS stores é decomposed (NFD), whereas keyboards produce it composed (NFC).
    """
    if os.path.lexists(path):
        return path
    directory, name = os.path.split(path)
    if not directory.isascii():
        directory = resolve_unicode_path(directory)
    for spelling in (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)):
        if os.path.lexists(candidate := os.path.join(directory, spelling)):
            return candidate
    return path
