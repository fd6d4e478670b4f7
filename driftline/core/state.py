"""State as a tree of JSON values and plain arrays, checked on the way back in."""

from typing import Any, ClassVar

import numpy as np

from driftline.core.errors import StateError

State = dict[str, Any]


def new_record(**fields: float) -> np.ndarray:
    """Named numbers that kernels can change in place: `record[0].count += 1`.

    It is an array of one element, since numba is slow to take a bare record from Python.
    """
    kinds = [(name, np.asarray(value).dtype) for name, value in fields.items()]
    return np.array([tuple(fields.values())], np.dtype(kinds, align=True))


class Stateful:
    """Saves and restores the attributes named in `saved`.

    An attribute is an array, a JSON value, a NamedTuple of those, or another Stateful. `restore`
    is called on a fresh object, and demands the same types and shapes as it already holds.
    """

    saved: ClassVar[tuple[str, ...]] = ()
    resizable: ClassVar[tuple[str, ...]] = ()  # may come back in another shape; see `check`
    # Raise it when saved values change their meaning. The part is then rebuilt from the stored
    # rows, as it is whenever `restore` refuses its state.
    revision: ClassVar[int] = 1

    def state(self) -> State:
        """The present state. It shares memory with this object, so write it out or copy it."""
        return {name: _exported(getattr(self, name)) for name in self.saved}

    def restore(self, state: State) -> None:
        for name in self.saved:
            require(name in state, f"{type(self).__name__}.{name} is missing")
            fresh = getattr(self, name)
            setattr(self, name, _imported(name, state[name], fresh, name in self.resizable))
        self.check()

    def check(self) -> None:
        """Refuse restored shapes and indexes that would send a kernel out of bounds."""


def require(condition: Any, problem: str) -> None:
    if not condition:
        raise StateError(f"the saved state is damaged: {problem}")


def require_within(values: Any, low: float, high: float, name: str) -> None:
    """Demand `low <= value < high` throughout."""
    require(np.all((values >= low) & (values < high)), f"{name} is out of range")


def like(fresh: np.ndarray, saved: Any, name: str, resizable: bool = False) -> np.ndarray:
    """The saved array, if it has the type and shape of the fresh one."""
    alike = isinstance(saved, np.ndarray) and (saved.dtype, saved.ndim) == (fresh.dtype, fresh.ndim)
    require(alike, f"{name} has the wrong type")
    require(resizable or saved.shape == fresh.shape, f"{name} has the wrong shape")
    # A file drops the mark that records are aligned, without which kernels compile again.
    return np.require(saved, requirements=["C", "W"]).view(fresh.dtype)


def _exported(value: Any) -> Any:
    if isinstance(value, Stateful):
        return value.state()
    if hasattr(value, "_asdict"):
        return {name: _exported(part) for name, part in value._asdict().items()}
    return value.item() if isinstance(value, np.generic) else value


def _imported(name: str, value: Any, fresh: Any, resizable: bool) -> Any:
    if isinstance(fresh, Stateful):
        require(isinstance(value, dict), f"{name} has the wrong type")
        fresh.restore(value)
        return fresh
    if hasattr(fresh, "_asdict"):
        parts = fresh._asdict()
        require(isinstance(value, dict) and value.keys() == parts.keys(), f"{name} is incomplete")
        return type(fresh)(*(_imported(key, value[key], parts[key], resizable) for key in parts))
    if isinstance(fresh, np.ndarray):
        return like(fresh, value, name, resizable)
    if fresh is not None and value is not None:
        expected = (int, float) if isinstance(fresh, float) else type(_exported(fresh))
        require(isinstance(value, expected), f"{name} has the wrong type")
    return value
