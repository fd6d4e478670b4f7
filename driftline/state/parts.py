"""The rebuildable tier: a part's private state, which only the same revision of it is given."""

from typing import Any

from driftline.core.component import C, Registry
from driftline.core.errors import DriftlineError
from driftline.core.settings import Configured, setting_types
from driftline.core.state import Stateful
from driftline.state import schema

# What reading a state of another shape raises. Damage is found before that, by the checksums.
_MISFITS = (DriftlineError, LookupError, TypeError, ValueError, AttributeError)


def described(part: Stateful, with_state: bool = True) -> schema.Part:
    return {
        "kind": getattr(part, "name", type(part).__name__),
        "revision": part.revision,
        "settings": part.settings() if isinstance(part, Configured) else {},
        "state": part.state() if with_state else None,
    }


def created(registry: Registry[C], saved: schema.Part) -> C:
    """A part that has seen nothing, with those of the saved settings that it still has."""
    kind = registry.lookup(saved["kind"])
    known = setting_types(kind)
    return kind(**{name: value for name, value in saved["settings"].items() if name in known})


def restore(part: Stateful, saved: Any) -> bool:
    """Whether the part took the state. If not, it may hold half of it: make a new one."""
    try:
        settings = described(part, with_state=False)["settings"]
        if saved["revision"] != part.revision or saved["settings"].keys() - settings.keys():
            return False
        part.restore(saved["state"])
    except _MISFITS:
        return False
    return True
