from collections import Counter

import pytest

from earmark.corpus.clip import Clip
from earmark.corpus.importers.core import import_corpus
from earmark.corpus.multilabel import expand_label_lists

BABY = "Baby cry, infant cry"


@pytest.mark.parametrize(
    ("cells", "targets", "expected"),
    [
        (["Dog,Speech,Rain", "Speech,Rain"], ["dog"], ["Dog", "Speech,Rain"]),
        (["Rain; dog|Speech", "Dog"], ["Dog", "Speech"], ["Dog", "Speech", "Dog"]),
        ([BABY, f"Dog,{BABY},Rain", "Baby cry"], [BABY], [BABY, BABY, "Baby cry"]),
        (
            ["Hot dog,Rain", "not Dog", "Dog,Dog"],
            ["Dog", "dog"],
            ["Hot dog,Rain", "not Dog", "Dog"],
        ),
        (["Dog,Speech"], [], ["Dog,Speech"]),
    ],
)
def test_expand_label_lists_returns_row_for_each_listed_target(cells, targets, expected):
    rows = expand_label_lists([Clip("a.wav", cell, "a") for cell in cells], targets)
    assert [row.label for row in rows] == expected


def test_shared_weak_labels_have_16_dogs(shared):
    path = shared / "inputs-0.2.0/overlap/weak.tsv"
    rows = import_corpus("table", path, columns={"label": "event_labels"}).rows
    assert Counter(row.label for row in expand_label_lists(rows, ["Dog"])) == {
        "Dog": 16,
        "Speech": 8,
    }
