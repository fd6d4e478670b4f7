"""Records of floats, which kernels read by name and which are saved as flat arrays.

`numbers.view(record_type("count", "total"))[0].count` names the first of two floats.
"""

from typing import Any

import numpy as np

Record = Any  # one element of such a view; its fields are attributes


def record_type(*floats: str, **others: Any) -> np.dtype:
    """The named floats, then fields of other types: a record type, or (type, length)."""
    return np.dtype((np.record, [*((name, float) for name in floats), *others.items()]))


def float_count(record: np.dtype) -> int:
    return record.itemsize // np.dtype(float).itemsize
