"""What the two calibrated detectors share: the budget, and keeping cycles from raising alarms."""

from typing import Any

import numpy as np

from driftline.core.settings import Count
from driftline.detectors.auto.cycles import Cycles
from driftline.detectors.base import DRIFT, Alarm, Detector, Times


class Calibrated(Detector):
    false_alarm_every: Count = 100_000

    def reset(self) -> None:
        super().reset()
        self.cycles = Cycles(self.false_alarm_every)

    def feed(self, rows: np.ndarray, signals: np.ndarray) -> Alarm | None:
        """Take rows until one raises an alarm, and then restart."""
        raise NotImplementedError

    def exclude_cyclic(self) -> None:
        """`cycles` has taken over more columns."""

    def reports(self, alarm: Alarm) -> bool:
        return True

    def observe(
        self, values: np.ndarray, times: Times, predicted: np.ndarray | None = None
    ) -> np.ndarray:
        signals = np.zeros(len(values), np.int8)
        self.alarms = self.scan(values, times, signals)
        return signals

    def update_plain(self, row: Any) -> int:
        """`update` for floats that need no reading, while no row has had a time."""
        signals = np.zeros(1, np.int8)
        alarm = self.feed(np.array(row, ndmin=2), signals)
        self.cycles.count += 1
        self.alarms = [alarm] if alarm and self.reports(alarm) else []
        if self.alarms:
            self.drifted = True
            return DRIFT
        return signals.item()

    def scan(self, values: np.ndarray, times: Times, signals: np.ndarray) -> list[Alarm]:
        rows = values if values.ndim == 2 else values[:, None]
        times = self.cycles.usable(times, len(rows))
        alarms: dict[int, Alarm] = {}
        done = 0
        while done < len(rows):
            before = self.cycles.count
            if times is None:
                own = self.feed(rows[done:], signals[done:])
                found = [own] if own else []
                self.cycles.count += own.position + 1 if own else len(rows) - done
            else:
                found = self._feed_timed(rows[done:], times[done:], signals[done:])
            for alarm in filter(self.reports, found):
                position = done + alarm.position
                signals[position] = DRIFT
                alarms.setdefault(position, alarm._replace(position=position))
            done += self.cycles.count - before
        return list(alarms.values())

    def _feed_timed(self, rows: np.ndarray, times: np.ndarray, signals: np.ndarray) -> list[Alarm]:
        """Go as far as the next alarm of our own, or the next search for cycles."""
        cycles, room = self.cycles, min(len(rows), self.cycles.room())
        own = self.feed(rows[:room], signals[:room])
        taken = own.position + 1 if own else room
        alarms = cycles.feed(rows[:taken], times[:taken])
        column = (own.columns or (0,))[0] if own else None
        if cycles.search(column):
            self.exclude_cyclic()
            alarms += [alarm._replace(position=taken - 1) for alarm in cycles.start_over()]
        if own and not cycles.periods[column]:
            cycles.reported = cycles.count
            alarms.append(own)
        return alarms
