"""Gets a server or a worker going: its first pipeline, and a process that does not pause."""

import gc
import sys
from collections.abc import Mapping
from typing import Any

from driftline.core.errors import SettingError
from driftline.pipeline.stealthy import Stealthy, load


def new_pipeline(given: Mapping[str, Any], warm_start: str | None) -> Stealthy:
    """`given` has the options that the user chose. A warm start brings the others."""
    if warm_start is None:
        stealthy = Stealthy(**given, background_fits=True)
    else:
        stealthy = load(warm_start, background_fits=True)
        stealthy.adjust(**given)
    check_fields(stealthy.options.settings())
    return stealthy


def check_fields(options: Mapping[str, Any]) -> None:
    if not options["target"]:
        raise SettingError("--target is required")
    if options["target"] == options["id_field"]:
        raise SettingError("--target and --id-field must differ")


def shorten_pauses() -> None:
    """For a process that serves, once it has started."""
    # A full collection walks every pending id, and serving leaves hardly any cycles to find.
    gc.freeze()
    gc.set_threshold(100_000)
    # By default a background thread may keep the GIL for 5 ms after each system call of ours.
    sys.setswitchinterval(0.0002)
