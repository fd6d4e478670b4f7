"""How one column moved: its histogram before and after, and a few words in its own units."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from driftline.pipeline.events import Shift, ShiftKind

# Chosen by hand.
_BINS = 8
_SAMPLE = 128  # values of each side from which the bins are chosen
_LONGEST_LABEL = 60


class Binned(NamedTuple):
    """A column's cells as places among `labels`, the last of which is for missing cells."""

    places: np.ndarray
    labels: list[str]
    named: int  # how many of the first bins hold a single value

    def shares(self, split: int) -> tuple[np.ndarray, np.ndarray]:
        before, after = self.places[:split], self.places[split:]
        bins = len(self.labels)
        return np.bincount(before, minlength=bins) / split, np.bincount(
            after, minlength=bins
        ) / len(after)

    def log_ratios(self, split: int) -> np.ndarray:
        """Per row, the log of how much likelier its bin is after the split than before."""
        before, after = self.shares(split)
        blur = 0.5 / len(self.places)
        return np.log((after + 8 * blur) / (before + blur))[self.places]


def bin_numbers(values: np.ndarray, split: int) -> Binned:
    known = ~np.isnan(values)
    sides = values[:split][known[:split]], values[split:][known[split:]]
    distinct = np.unique(values[known])
    if len(distinct) <= _BINS:
        labels = [*_spelt(distinct.tolist()), "missing"]
        return Binned(np.searchsorted(distinct, values), labels, len(distinct))
    # Both sides weigh the same, however few rows have come since.
    picks = np.arange(_SAMPLE)
    sample = np.sort(
        np.concatenate([side[picks * len(side) // _SAMPLE] for side in sides if len(side)])
    )
    edges = np.unique(sample[np.arange(1, _BINS) * len(sample) // _BINS])
    words = _spelt(edges.tolist())
    labels = [f"≤ {words[0]}", *(f"{low} to {high}" for low, high in pairwise(words))]
    places = np.where(known, np.searchsorted(edges, values), len(edges) + 1)
    return Binned(places, [*labels, f"> {words[-1]}", "missing"], 0)


def bin_categories(codes: np.ndarray, split: int, spellings: Sequence[str]) -> Binned:
    """Name the categories whose shares moved the most, and pool the others."""
    distinct, places = np.unique(np.floor(codes), return_inverse=True)
    before, after = Binned(places, [""] * len(distinct), 0).shares(split)
    moved = np.abs(np.sqrt(after) - np.sqrt(before))
    known = int(np.count_nonzero(~np.isnan(distinct)))
    shown = np.argsort(-moved[:known], kind="stable")[: _BINS if known == _BINS else _BINS - 1]
    labels = [
        spellings[code][:_LONGEST_LABEL] if code < len(spellings) else str(code)
        for code in distinct[shown].astype(np.int64).tolist()
    ]
    labels += ["(others)"] * (known > len(shown))
    bins = np.where(np.isnan(distinct), len(labels), len(shown))
    bins[shown] = np.arange(len(shown))
    return Binned(bins[places], [*labels, "missing"], len(shown))


def bin_agreement(values: np.ndarray, others: np.ndarray, other_name: str) -> Binned:
    product = _centred(values) * _centred(others)
    labels = [f"moves with {other_name}", f"moves against {other_name}", "missing"]
    return Binned(np.where(np.isnan(product), 2, product < 0), labels, 0)


def correlation(values: np.ndarray, others: np.ndarray) -> float:
    known = ~np.isnan(values + others)
    if not known.any():
        return 0.0
    left, right = (side[known] - side[known].mean() for side in (values, others))
    return float((left * right).sum() / (math.sqrt((left**2).sum() * (right**2).sum()) or 1))


def describe(name: str, kind: ShiftKind, values: np.ndarray, binned: Binned, split: int) -> Shift:
    """`kind` is a first guess, which the histogram may overrule."""
    before, after = binned.shares(split)
    sides = [side[~np.isnan(side)] for side in (values[:split], values[split:])]
    if kind == "missing" or not all(map(len, sides)):
        return shift(
            name,
            "missing",
            f"missing in {percent(before[-1])} → {percent(after[-1])} of rows",
            binned,
            split,
        )
    place = int(np.abs(np.sqrt(after) - np.sqrt(before))[: binned.named or -1].argmax())
    shares = f"{percent(before[place])} → {percent(after[place])} of rows"
    if kind == "category" or (binned.named and (kind != "level" or not before[place])):
        what = "new value" if not before[place] else "value"
        return shift(name, "category", f"{what} {binned.labels[place]} in {shares}", binned, split)
    if kind == "shape":
        return shift(name, kind, f"values {binned.labels[place]} in {shares}", binned, split)
    measure, figures = (_level if kind == "level" else _spread)(sides)
    return shift(name, kind, f"{measure} {' → '.join(_spelt(figures))}", binned, split)


def shift(name: str, kind: ShiftKind, summary: str, binned: Binned, split: int) -> Shift:
    before, after = binned.shares(split)
    size = round(float(np.abs(after - before).sum() / 2), 3)
    shown = len(binned.labels) - (not before[-1] and not after[-1])
    shares = (side[:shown].round(4).tolist() for side in (before, after))
    return Shift(name, kind, summary, size, binned.labels[:shown], *shares)


def percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.095 else f"{share:.0%}"


def _level(sides: list[np.ndarray]) -> tuple[str, list[float]]:
    if any(map(_has_heavy_tails, sides)):
        medians = [float(np.median(side)) for side in sides]
        if medians[0] != medians[1]:
            return "median", medians
    return "mean", [float(side.mean()) for side in sides]


def _spread(sides: list[np.ndarray]) -> tuple[str, list[float]]:
    if any(map(_has_heavy_tails, sides)):
        ranges = [float(np.ptp(np.quantile(side, (0.25, 0.75)))) for side in sides]
        if ranges[0] != ranges[1]:
            return "interquartile range", ranges
    return "standard deviation", [float(side.std()) for side in sides]


def _has_heavy_tails(values: np.ndarray) -> bool:
    """Whether one value makes up much of the variance."""
    squares = (values - values.mean()) ** 2
    return bool(squares.max() > squares.sum() * (0.1 + 10 / len(values)))


def _centred(values: np.ndarray) -> np.ndarray:
    known = values[~np.isnan(values)]
    return values - (np.median(known) if len(known) else 0)


def _spelt(numbers: list[float]) -> list[str]:
    """Each with enough digits to tell it from the others."""
    words = []
    for number in numbers:
        gap = min((abs(number - other) for other in numbers if other != number), default=math.inf)
        digits = min(max(math.ceil(math.log10(max(abs(number) / gap, 1))) + 1, 3), 17)
        is_whole = 10 ** (digits - 1) <= abs(number) < 1e15
        words.append(f"{number:,.0f}" if is_whole else f"{number:,.{digits}g}")
    return words
