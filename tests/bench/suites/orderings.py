"""Ways to sort rows, and to find their largest values, in NumPy."""

import numpy as np

Sorted = tuple[np.ndarray, np.ndarray]  # the values, and where they came from


def gathered(x: np.ndarray, ids: np.ndarray) -> Sorted:
    return x.take(ids + np.arange(0, x.size, x.shape[1])[:, None] if len(x) > 1 else ids), ids


def argsort_and_gather(x: np.ndarray) -> Sorted:
    return gathered(x, x.argsort())


def argsort_and_sort(x: np.ndarray) -> Sorted:
    return np.sort(x), x.argsort()


def stable_argsort(x: np.ndarray) -> Sorted:
    return gathered(x, x.argsort(kind="stable"))


def sort_packed(x: np.ndarray) -> Sorted:
    """Sorts 64-bit words of a key and a position, which is faster than finding an order."""

    def flip_negatives(bits: np.ndarray) -> np.ndarray:
        return bits ^ (bits >> 31 & 0x7FFFFFFF)

    words = flip_negatives(x.view(np.int32)).astype(np.int64)
    words <<= 32
    words |= np.arange(x.shape[1])
    words.sort()
    values = flip_negatives((words >> 32).astype(np.int32)).view(np.float32)
    words &= 0xFFFFFFFF
    return values, words


def largest_of(row: np.ndarray, ids: np.ndarray, count: int) -> Sorted:
    ids = ids[(-row[ids]).argsort()[:count]]
    return row[ids], ids


def top_by_argpartition(x: np.ndarray, count: int) -> Sorted:
    (row,) = x
    return largest_of(row, row.argpartition(-count)[-count:], count)


def top_by_threshold(x: np.ndarray, count: int) -> Sorted:
    (row,) = x
    return largest_of(row, np.flatnonzero(row >= np.partition(row, -count)[-count]), count)


def top_by_stable_argsort(x: np.ndarray, count: int) -> Sorted:
    return gathered(x, (-x).argsort(kind="stable")[:, :count])
