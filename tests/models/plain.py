"""Slow twins of the online kernels, written from the formulas. They keep every row."""

import numpy as np
from scipy.stats import entropy


def naive_bayes(x, y, counts, categorical, row):
    """Each class's estimates get half a row's worth of the pooled ones."""
    logs = np.full(len(counts), -np.inf)
    for k in np.unique(y):
        logs[k] = np.log(counts[k])
        for column in np.flatnonzero(~np.isnan(row)):
            known = ~np.isnan(x[:, column])
            pooled, own = x[known, column], x[known & (y == k), column]
            if categorical[column] and row[column] in pooled:
                hits = np.sum(own == row[column]) + 0.5 * np.mean(pooled == row[column])
                logs[k] += np.log(hits / (len(own) + 0.5))
            elif not categorical[column] and len(set(pooled)) > 1:
                mean = own.mean() if len(own) else pooled.mean()
                variance = (np.sum((own - mean) ** 2) + 0.5 * pooled.var()) / (len(own) + 0.5)
                logs[k] -= (min((row[column] - mean) ** 2 / variance, 50) + np.log(variance)) / 2
    odds = np.exp(logs - logs.max())
    return odds / odds.sum()


def above(values, threshold):
    """How many values exceed the threshold, if they follow a scaled sum of three uniforms."""
    if not len(values) or threshold >= values.max():
        return 0
    if threshold < values.min():
        return len(values)
    u = np.clip((threshold - values.mean()) / values.std() / 2 + 1.5, 0, 3)
    below = (u**3 - 3 * max(u - 1, 0) ** 3 + 3 * max(u - 2, 0) ** 3) / 6
    return len(values) * (1 - below)


class Tree:
    def __init__(self, categorical, inherited, grace=30, delta=1e-4, tie=0.05):
        self.categorical, self.inherited, self.rules = categorical, inherited, (grace, delta, tie)
        self.x, self.y = np.zeros((0, len(categorical))), np.zeros(0, int)
        self.mistakes, self.due, self.children = np.zeros(2), grace, None

    @property
    def seen(self):
        return np.bincount(self.y, minlength=len(self.inherited))

    def leaf(self, row):
        return self.children[int(self.goes_right(row))].leaf(row) if self.children else self

    def opinions(self, row):
        counts = self.seen + self.inherited
        shares = counts / counts.sum() if counts.any() else counts
        if not len(self.y):
            return shares, shares
        return shares, naive_bayes(self.x, self.y, counts, self.categorical, row)

    def answer(self, row):
        total = len(self.y) + self.inherited.sum()
        opinion = self.opinions(row)[int(self.mistakes[1] <= self.mistakes[0])]
        return (total * opinion + 1 / len(opinion)) / (total + 1)

    def learn(self, row, label):
        self.mistakes += np.argmax(self.opinions(row), axis=1) != label
        self.x, self.y = np.vstack([self.x, row]), np.append(self.y, label)
        if len(self.y) >= self.due:
            self.due = len(self.y) + max(self.rules[0], len(self.y) / 4)
            self.attempt()

    def attempt(self):
        _, delta, tie = self.rules
        counts = self.seen + self.inherited
        spread = np.log2(max(np.count_nonzero(counts), 2))
        bound = spread * np.sqrt(np.log(1 / delta) / (2 * counts.sum()))
        offers = [self.offer(column) for column in range(len(self.categorical))]
        second, (gain, right, rule) = sorted(offers, key=lambda offer: offer[0])[-2:]
        if gain > 1e-9 and (gain - second[0] > bound or bound < tie):
            self.goes_right = rule
            sides = (np.maximum(self.seen - right, 0), right)
            self.children = [Tree(self.categorical, side, *self.rules) for side in sides]

    def offer(self, column):
        """The gain of the column's split with the least Gini impurity, its right side and rule."""
        gaps = np.isnan(self.x[:, column])
        missing, best = np.bincount(self.y[gaps], minlength=len(self.seen)), (np.inf, None, None)
        for with_missing in (False, True)[: 1 + gaps.any()]:
            for right, test in self.tests(self.x[~gaps, column], self.y[~gaps]):
                right = right + with_missing * missing
                sides = np.array([self.seen - right, right])
                if sides.sum(axis=1).min() >= 0.01 * len(self.y):
                    gini = sum(side.sum() - (side**2).sum() / side.sum() for side in sides)
                    default = with_missing if gaps.any() else right.sum() > len(self.y) / 2
                    if gini < best[0] - 1e-9:
                        best = gini, sides, (test, default)
        if best[1] is None:
            return 0, None, None
        _, sides, (test, default) = best
        left_over = sum(side.sum() * entropy(side.clip(0), base=2) for side in sides) / len(self.y)

        def rule(row):
            return default if np.isnan(row[column]) else test(row[column])

        return entropy(self.seen, base=2) - left_over, sides[1], rule

    def tests(self, values, y):
        classes = range(len(self.seen))
        if not len(values):
            return
        if np.all(values == values.round()):
            leading = self.seen.argmax()
            order = sorted(set(values), key=lambda v: (-np.mean(y[values == v] == leading), v))
            for end in range(1, len(order) + 1):
                right = np.bincount(y[np.isin(values, order[:end])], minlength=len(classes))
                yield right, order[:end].__contains__
            return
        low = max(values.min(), values.mean() - 2.5 * values.std())
        high = min(values.max(), values.mean() + 2.5 * values.std())
        for threshold in [*np.linspace(low, high, 13)[1:-1], np.inf]:
            yield np.array([above(values[y == k], threshold) for k in classes]), threshold.__lt__


def weighted_majority(x, y, categorical, classes, places=5, beta=0.5, theta=0.01, period=1):
    """The votes before each label. An expert is known by the first row that it learned."""
    weights, births = np.eye(places)[0], np.zeros(places, int)
    for now, row in enumerate(x):
        choices = np.zeros(places, int)
        for expert in np.flatnonzero((weights > 0) & (births < now)):
            past = slice(births[expert], now)
            counts = np.bincount(y[past], minlength=classes)
            choices[expert] = naive_bayes(x[past], y[past], counts, categorical, row).argmax()
        yield np.bincount(choices, weights, classes)
        if (now + 1) % period == 0:
            weights[choices != y[now]] *= beta
            is_wrong = np.bincount(choices, weights, classes).argmax() != y[now]
            weights /= weights.max()
            weights[weights < theta] = 0
            if is_wrong:
                births[weights.argmin()] = now
                weights[weights.argmin()] = 1
