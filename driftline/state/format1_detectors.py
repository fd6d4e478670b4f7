"""The detectors' states of format 1, as revision 1 of each."""

from driftline.core.state import State


def detector_state(kind: str, settings: State, state: State) -> State:
    return state
