"""Names for the numbers in a flat array: `numbers.view(record_type("count", ...))[0].count`.

The array stays plain, because numba takes a plain array from Python faster than a structured one.
"""

from typing import Any

import numpy as np

Record = Any  # one element of such a view; its fields are attributes


def record_type(*floats: str, **others: Any) -> np.dtype:
    """The named floats, then fields of other types: a record type, or (type, length)."""
    return np.dtype((np.record, [*((name, float) for name in floats), *others.items()]))


def float_count(record: np.dtype) -> int:
    return record.itemsize // np.dtype(float).itemsize
