"""The most recent events, and counts of all of them."""

import logging
from collections import Counter, deque
from itertools import islice
from typing import Any

import msgspec

from driftline.core.options import Options
from driftline.pipeline.events import Drift, Event, Fit
from driftline.state import schema

logger = logging.getLogger("driftline")


class EventLog:
    def __init__(self, options: Options) -> None:
        self._recent: deque[Event] = deque(maxlen=options.max_events)
        self._level = logging.WARNING if options.verbose else logging.DEBUG
        self._uncollected: list[Event] | None = None
        self.counts: Counter[Any] = Counter()

    def add(self, event: Event) -> None:
        summary = getattr(event, "summary", "")
        logger.log(self._level, "row %d, %s: %s", event.row, type(event).__name__, summary)
        self._append(event)

    def since(self, count: int) -> list[Event]:
        return list(islice(reversed(self._recent), max(self.counts["events"] - count, 0)))[::-1]

    def collect(self, more: bool = True) -> list[Event]:
        """Every event since the last call, however many. With `more`, another call will come."""
        events, self._uncollected = self._uncollected or [], [] if more else None
        return events

    def replace_uncollected(self, events: list[Event]) -> None:
        """For a replay: what happened then stands, whatever the present code made of it."""
        for event in reversed(self.collect(more=False)):
            self.counts.subtract(_counted_as(event))
            if self._recent:
                self._recent.pop()
        for event in events:
            self._append(event)
        self.collect()

    def continue_from(self, earlier: "EventLog") -> None:
        self._uncollected = earlier._uncollected

    def save(self) -> schema.Events:
        counts = dict(sorted((+self.counts).items()))
        return {"recent": msgspec.to_builtins(list(self._recent)), "counts": counts}

    def load(self, saved: schema.Events) -> None:
        self._recent.extend(msgspec.convert(saved["recent"], list[Event]))
        self.counts = Counter(saved["counts"])

    def _append(self, event: Event) -> None:
        self._recent.append(event)
        self.counts.update(_counted_as(event))
        if self._uncollected is not None:
            self._uncollected.append(event)


def _counted_as(event: Event) -> list[str]:
    if isinstance(event, Fit) and event.outcome != "swapped":
        return ["events", f"{event.outcome}_fits"]
    is_retrain = isinstance(event, Fit) and event.is_retrain
    return ["events"] + ["retrains"] * is_retrain + ["drifts"] * isinstance(event, Drift)
