"""The files that stages exchange."""

import weakref

import numpy as np

from earmark.experiment.stores.ragged import RaggedArrayStore, write_ragged_arrays


def test_new_store_maps_current_content_of_replaced_file(tmp_path):
    path = tmp_path / "0.rows"
    arrays = [np.zeros((2, 3), np.float32), np.ones((4, 3), np.float32)]
    memory_maps = []
    for array in arrays:
        write_ragged_arrays(path, [("clip", 0, array)])
        [item] = RaggedArrayStore([path]).get_items("clip")
        memory_maps.append(item.map_memory())
    assert [values.tolist() for values in memory_maps] == [array.tolist() for array in arrays]


def test_memory_map_is_shared_within_store_and_released_with_it(tmp_path):
    path = tmp_path / "0.rows"
    write_ragged_arrays(path, [("clip", start, np.ones((2, 3))) for start in (0, 1)])
    items = RaggedArrayStore([path]).get_items("clip")
    assert items[0].map_memory().base is items[1].map_memory().base
    reference = weakref.ref(items[0].map_memory().base)
    del items
    assert reference() is None
