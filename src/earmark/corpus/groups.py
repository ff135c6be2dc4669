"""The names by which a group is recognized in another manifest."""

from collections import defaultdict
from collections.abc import Iterable
from posixpath import basename
from unicodedata import normalize

from earmark.corpus.clip import Clip
from earmark.corpus.columns import normalize_name
from earmark.corpus.inventory import Inventory
from earmark.files import hash_text


def hash_group_names(names: Iterable[str], rows: Iterable[Clip]) -> dict[str, str]:
    """Return a hash for each of the group `names` that ignores case and spaces.

    A group that is named after a file of `rows` is omitted: `1.wav` of two manifests is unrelated.
    """
    file_names = {normalize("NFC", basename(row.name)) for row in rows}
    return {
        name: hash_text(normalize_name(name)) for name in names if basename(name) not in file_names
    }


def get_group_hashes(inventory: Inventory) -> dict[str, list[str]]:
    """Return, for each named group of `inventory`, the hashes of the names merged into it."""
    hashes_by_group = defaultdict(list)
    if inventory.group_column:
        for name, digest in hash_group_names(inventory.group_names, inventory.clips).items():
            hashes_by_group[inventory.group_names[name]].append(digest)
    return dict(hashes_by_group)
