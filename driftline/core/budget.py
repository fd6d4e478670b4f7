"""How the option `memory` is shared among waiting rows, histories and labelled rows."""

import re

from driftline.core.errors import SettingError

# Shares of the budget, chosen by hand. Waiting rows and histories may take this much each, and with
# the labelled rows HELD together. The rest is for fits, and for arrays that are being moved.
WAITING, HISTORIES, HELD = 0.65, 0.4, 0.7
LEAST = 0.05  # for histories, and for labelled rows, however many rows wait
LEAST_BYTES = 10**7

_UNITS = {"k": 1, "m": 2, "g": 3, "t": 4}
_SIZE = re.compile(r"(\d+(?:\.\d*)?|\.\d+) *(?:([kmgt])(i)?)?b?", re.IGNORECASE)


def parse_bytes(value: int | str) -> int:
    if not (match := _SIZE.fullmatch(str(value).strip())):
        raise SettingError(f"memory: {value!r} is not a size such as 500MB or 2GB")
    power = _UNITS[match[2].lower()] if match[2] else 0
    size = int(float(match[1]) * (1_024 if match[3] else 1_000) ** power)
    if size < LEAST_BYTES:
        raise SettingError(f"memory: {value!r} is less than the 10MB that a pipeline needs")
    return size
