"""The models' and policies' states of format 1, as revision 1 of each."""

from driftline.core.state import State


def model_state(kind: str, state: State) -> tuple[State | None, State]:
    """The fitted trees, and the rest."""
    return None, state


def policy_state(kind: str, state: State) -> State:
    return state
