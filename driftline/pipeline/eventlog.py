"""The most recent events, and counts of all of them."""

import logging
from collections import deque
from collections.abc import Callable
from itertools import islice

import msgspec

from driftline.core.state import State, Stateful
from driftline.pipeline.events import Drift, Event, Fit
from driftline.pipeline.options import Options

logger = logging.getLogger("driftline")


class EventLog(Stateful):
    saved = ("count", "drifts", "retrains", "rejected_fits", "failed_fits")

    def __init__(self, options: Options) -> None:
        self.recent: deque[Event] = deque(maxlen=options.max_events)
        self.listeners: list[Callable[[Event], object]] = []
        self._options = options
        self.count = self.drifts = self.retrains = self.rejected_fits = self.failed_fits = 0

    def add(self, event: Event) -> None:
        self.recent.append(event)
        self.count += 1
        self.drifts += isinstance(event, Drift)
        if isinstance(event, Fit):
            self.retrains += event.is_retrain
            self.rejected_fits += event.outcome == "rejected"
            self.failed_fits += event.outcome == "failed"
        summary = getattr(event, "summary", "")
        level = logging.WARNING if self._options.verbose else logging.DEBUG
        logger.log(level, "row %d, %s: %s", event.row, type(event).__name__, summary)
        for listener in self.listeners:
            listener(event)

    def since(self, count: int) -> list[Event]:
        return list(islice(reversed(self.recent), max(self.count - count, 0)))[::-1]

    def state(self) -> State:
        return {**super().state(), "recent": msgspec.to_builtins(list(self.recent))}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.recent.extend(msgspec.convert(state["recent"], list[Event]))
