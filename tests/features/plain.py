"""An entity's history features in plain Python, from lists of each key's rows and labels."""

import math
import statistics
from collections import defaultdict
from datetime import UTC, datetime
from itertools import pairwise
from types import SimpleNamespace

from driftline.core.spans import spell_span
from driftline.features import entity as tuned
from driftline.features.entity import LEVEL_LIFE, USUAL_LIFE

NAN, WEEK = math.nan, 7 * 86_400


def clipped(value, limit):
    return min(max(value, -limit), limit)


def left(age, life):
    return 0.5 ** (max(age, 0) / life)


class PlainHistory:
    """A row or label that is out of order counts as if it came with the newest of its key.

    Of the calendar's cycles it knows the weekday alone.
    """

    def __init__(self, entity, plan, columns, classes):
        self.entity, self.plan, self.columns, self.classes = entity, plan, columns, classes
        self.lives = entity.half_lives
        self.spelt = [spell_span(life, plan.is_timed) for life in self.lives]
        self.gives_level = not plan.classes and entity == plan.entities[0]
        self.keys = defaultdict(
            lambda: SimpleNamespace(
                rows=[], labels=[], in_order=[], numbers={}, days={}, miss=0.0, trends=[0.0, 0.0]
            )
        )

    def serve(self, row, now):
        """Features by name. Those that are left out are missing."""
        if (past := self._past(row)) is None:
            usual = self.plan.usual.label
            found = {"label.level": usual, "label.size": self._usual_size(usual)}
            found = found if self.gives_level else {}
        else:
            found = self._of_labels(past, now) | self._of_weekday(past, now)
            found |= self._of_numbers(past, row, now) | self._of_rows(past, now)
        return {f"{self.entity.name}.{name}": value for name, value in found.items()}

    def learn(self, row, now, label, level, size):
        """For numbers, `level` and `size` are those that the row was served with."""
        if (past := self._past(row)) is None:
            return
        if self.plan.classes:
            value = label if self.plan.classes > 2 else float(label == self.plan.positive)
            relative, weight = value - (self._mean(past, USUAL_LIFE) if past.labels else 0), 1.0
        else:
            value = relative = clipped((label - level) / size, tuned.MAX_LABEL_MISS)
            weight = size
        if self.gives_level:
            value = level + relative * size if past.labels else label
        if self.gives_level and past.labels:
            count = min(self._count(past, USUAL_LIFE), len(past.in_order) - 1)
            past.miss += (abs(value - level) - past.miss) / (count + 1)
        if self.entity.cycles and (past.labels or not self.gives_level):
            self._learn_weekday(past, now, value, relative, weight)
        newest = max(now, past.labels[-1].counted_at) if past.labels else now
        weight = 1.0 if self.gives_level else weight
        past.labels.append(SimpleNamespace(at=now, counted_at=newest, value=value, weight=weight))
        if now == newest:
            past.in_order.append(past.labels[-1])

    def _past(self, row):
        key = tuple(row[column] for column in self.entity.columns)
        return None if any(map(math.isnan, key)) else self.keys[key]

    def _usual_size(self, level):
        usual = self.plan.usual
        return usual.spread * (abs(level) + usual.floor) ** usual.power

    def _shares(self, past, life):
        newest = past.labels[-1].counted_at if past.labels else 0
        return [(left(newest - one.counted_at, self.lives[life]), one) for one in past.labels]

    def _count(self, past, life):
        return sum(share for share, _ in self._shares(past, life))

    def _mean(self, past, life):
        shares = self._shares(past, life)
        total = sum(share * one.weight for share, one in shares)
        return sum(share * one.weight * one.value for share, one in shares) / total

    def _of_labels(self, past, now):
        plan, prior_labels, ordered = self.plan, self.entity.prior_labels, past.in_order
        label = "label" if plan.classes or self.gives_level else "label_vs_level"
        age = now - plan.label_delay - ordered[-1].at if ordered else 0
        counts = [self._count(past, k) * left(age, life) for k, life in enumerate(self.lives)]
        found = {f"labels_{self.spelt[k]}": counts[k] for k in (1, -1)}
        if ordered:
            found |= {"since_label": now - ordered[-1].at, f"{label}.last": ordered[-1].value}
        if ordered and plan.classes:
            changes = [ordered[0], *(b for a, b in pairwise(ordered) if a.value != b.value)]
            found["label.since_change"] = now - changes[-1].at
        if plan.classes > 2:
            return found | self._of_classes(past)
        if len(ordered) > 1:
            found[f"{label}.previous"] = ordered[-2].value
        prior, means = plan.usual.label * (label == "label"), []
        for k, count in enumerate(counts):
            mean = self._mean(past, k) if ordered else NAN
            if prior_labels:
                mean = (count * mean + prior_labels * prior) / (count + prior_labels)
                mean = mean if ordered else prior
            means.append(mean)
            found[f"{label}.mean_{self.spelt[k]}"] = mean
        if plan.classes and (positives := [one.at for one in past.labels if one.value]):
            found["label.since_positive"] = now - max(positives)
        if self.gives_level:
            level = means[-1 if prior_labels else LEVEL_LIFE] if ordered else prior
            count = self._count(past, USUAL_LIFE)
            size = count * past.miss + tuned.SIZE_PRIOR * self._usual_size(level)
            found |= {"label.level": level, "label.size": size / (count + tuned.SIZE_PRIOR)}
        if self.gives_level and ordered:
            recent = [one.value for one in ordered[-tuned.MEDIAN_OF :]]
            found[f"label.median_of_{tuned.MEDIAN_OF}"] = statistics.median_high(recent)
        return found

    def _of_classes(self, past):
        """Exact while a key has had no more classes than it remembers."""
        if not past.labels:
            return {}
        weights = defaultdict(float)
        for share, one in self._shares(past, USUAL_LIFE):
            weights[one.value] += share
        total, top = sum(weights.values()) + self.entity.prior_labels, max(weights, key=weights.get)
        shown = enumerate(self.classes[: tuned.SHOWN_CLASSES])
        shares = {f"label.share_{name}": weights[code] / total for code, name in shown}
        return shares | {"label.top": top, "label.top_share": weights[top] / total}

    def _of_rows(self, past, now):
        newest = max([now, *past.rows[-1:]])
        found = {
            f"rows_{name}": sum(left(newest - at, life) for at in past.rows)
            for name, life in zip(self.spelt[:-1], self.lives, strict=False)
        }
        found["since_row"] = newest - past.rows[-1] if past.rows else NAN
        past.rows.append(newest)
        return found

    def _of_numbers(self, past, row, now):
        found, age = {}, now - past.rows[-1] if past.rows else 0
        for column in self.entity.numbers:
            blank = SimpleNamespace(count=0.0, mean=0.0, miss=0.0, last=NAN, surprise=0.0)
            usual, value = past.numbers.setdefault(column, blank), row[column]
            usual.count *= left(age, self.lives[USUAL_LIFE])
            usual.surprise *= left(age, self.lives[1])
            z = (value - usual.mean) / usual.miss if usual.miss else NAN
            own = {"z": z, "change": value - usual.last}
            own["vs_usual"] = value / usual.mean if usual.mean else NAN
            own["surprise"] = usual.surprise if usual.miss else NAN
            found |= {f"{self.columns[column]}.{name}": cell for name, cell in own.items()}
            if math.isnan(value):
                continue
            miss = value - usual.mean
            if usual.count > tuned.SETTLED_ROWS and usual.miss:
                miss = clipped(miss, tuned.MAX_NUMBER_MISS * usual.miss)
                usual.surprise = max(usual.surprise, abs(z))
            if usual.count:
                usual.miss += (abs(miss) - usual.miss) / max(usual.count, 1)
            usual.count += 1
            usual.mean, usual.last = usual.mean + miss / usual.count, value
        return found

    def _of_weekday(self, past, now):
        if not self.entity.cycles or not (day := past.days.get(_weekday(now))):
            return {}
        found = {"label_vs_level.same_weekday": day.mean if now - day.at > WEEK / 2 else day.before}
        if self.gives_level:
            found |= {"label.same_weekday": day.last, "label.same_weekday_usual": day.usual}
            found["label.same_weekday_moved"] = day.last + past.trends[0]
            found["label.same_weekday_usual_moved"] = day.usual + past.trends[1]
        return found

    def _learn_weekday(self, past, now, value, relative, weight):
        blank = SimpleNamespace(at=now, weight=0.0, mean=0.0, usual=0.0, before=NAN)
        day = past.days.setdefault(_weekday(now), blank)
        if day.weight:
            past.trends[0] += tuned.LAST_TREND_RATE * (value - day.last - past.trends[0])
            past.trends[1] += tuned.USUAL_TREND_RATE * (value - day.usual - past.trends[1])
        if abs(now - day.at) > WEEK / 2:
            day.before, day.weight = day.mean, day.weight * tuned.CYCLE_KEPT
        total = day.weight + weight
        day.mean = (day.weight * day.mean + weight * relative) / total
        day.usual = (day.weight * day.usual + weight * value) / total
        day.at, day.last, day.weight = now, value, total


def _weekday(seconds):
    return datetime.fromtimestamp(seconds, UTC).weekday()
