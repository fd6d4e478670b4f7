"""A slow twin of the blend, written from the formulas. It keeps every row.

Every member has `predict(x)`, which gives its predictions for a row's inputs, and `learn(x, y)`.
"""

import numpy as np
from scipy.special import softmax

FEATURES = 72  # the history features, which come before the columns among the inputs
LAST, RUN, AGE, DAY, DAY_CHANGE = 0, 1, 5, 6, 8


def running_mean(values, rate):
    """It starts at the first value."""
    if not len(values):
        return np.nan
    weights = (1 - rate) ** np.arange(len(values))[::-1]
    weights[1:] *= rate
    return weights @ values


def log_shares(counts, prior):
    return np.log((counts + prior / len(counts)) / (counts.sum() + prior))


def history_features(x, y, time, categorical, classes, row, known):
    """For `row`, when the labels of the first `known` rows have come."""
    features, y = np.full(FEATURES, np.nan), y[:known]
    features[AGE] = row - max(known - 1, 0)
    if known:
        run = known - 1 - max(np.flatnonzero(y != y[-1]), default=-1)
        change = np.nan if classes else y[-1] - y[max(known - 2, 0)]
        features[:5] = y[-1], run, running_mean(y, 1 / 5), running_mean(y, 1 / 50), change

    def label_at(moment):
        found = np.flatnonzero(time[:known] >= moment)
        at = found[0] if len(found) else known - 1
        return y[at] if abs(time[at] - moment) < 3_600 else np.nan

    for s, season in enumerate((86_400, 604_800) if known and not classes else ()):
        back = season * max(np.ceil((time[row] - time[known - 1]) / season), 1)
        features[DAY + s] = label_at(time[row] - back)
        features[DAY_CHANGE + s] = label_at(time[row] - back) - label_at(time[known - 1] - back)

    # The usual label is the plain mean of the first 500, and a running mean from then on.
    usual = np.cumsum(y) / np.arange(1, known + 1)
    for n in range(500, known):
        usual[n] = usual[n - 1] + (y[n] - usual[n - 1]) / 500
    for j, codes in enumerate(np.nan_to_num(x[:, categorical], nan=-1).T):
        weights = (codes[:known] == codes[row]) * np.exp((np.arange(known) - known) / 4_000)
        features[10 + j] = weights @ (y - usual) / (weights.sum() + 20)
    for j, values in enumerate(x[:, ~categorical].T):
        earlier = values[:row][~np.isnan(values[:row])]
        for r, rate in enumerate((1, 1 / 6, 1 / 32)):
            features[24 + 3 * j + r] = values[row] - running_mean(earlier, rate)
    return features


def centre_and_spread(values):
    values = values[~np.isnan(values)]
    shares = [0, 0.05, 0.5, 0.95, 1]
    least, low, centre, high, most = np.quantile(
        values if len(values) else [0], shares, method="nearest"
    )
    return centre, (high - low) / 3.3 or (most - least) / 2 or max(abs(centre), 1) / 2


class Labelled:
    """The labelled rows' inputs, and the scales and importances that are taken from them."""

    def __init__(self, categorical, classes, gains):
        self.categorical = np.r_[classes > 0, [False] * (FEATURES - 1), categorical]
        self.classes, self.gains, self.x, self.y = classes, gains, [], []
        self.centre, self.inverse, self.importance = np.zeros((3, len(gains)))
        self.label_centre, self.label_spread = 0, 1

    def scaled(self, x):
        z = np.nan_to_num((np.float64(x) - self.centre) * self.inverse)
        return z / (1 + abs(z) / 8)

    def add(self, x, y):
        self.x.append(x)
        self.y.append(y)

    def refresh(self):
        count = len(self.y)
        ages = np.arange(count) if count <= 256 else np.arange(256) * 0.618034 % 1 * count
        x, y = (np.array(kept)[count - 1 - ages.astype(int)] for kept in (self.x, self.y))
        self.centre, spread = np.array([centre_and_spread(values) for values in x.T], "f4").T
        self.inverse = 1 / spread
        self.label_centre, self.label_spread = centre_and_spread(y)
        even = np.array([0.01 + (len(np.unique(values)) > 1) for values in x.T])
        even[:FEATURES] = 0
        importance = np.sqrt(self.gains) / np.sqrt(self.gains).sum() + 0.2 * even / even.sum()
        self.importance = importance / importance.sum()


class Booster:
    def __init__(self, labelled, trees, from_last=False):
        self.labelled, self.trees, self.from_last = labelled, trees, from_last
        self.adjustments = np.zeros(trees["leaf_values"].shape)

    def leaves(self, x):
        x, found = np.nan_to_num(x, nan=-(2.0**116)), []
        for inputs, bounds in zip(
            self.trees["split_inputs"], self.trees["split_bounds"].tolist(), strict=True
        ):
            node = 1
            while node < len(inputs):
                low, high = bounds[node]
                node = 2 * node + int(low < float(x[inputs[node]]) <= high)
            found.append(node - len(inputs))
        return np.arange(len(found)), found

    def answers(self, x, leaves):
        fitted = self.trees["base_scores"] + self.trees["leaf_values"][leaves].sum(axis=0)
        fitted += np.nan_to_num(x[LAST]) if self.from_last else 0
        both = np.array([fitted, fitted + self.adjustments[leaves].sum(axis=0)])
        return softmax(both, axis=1) if self.labelled.classes else both

    def predict(self, x):
        both = self.answers(x, self.leaves(x))
        return [log_shares(one, 1e-4) for one in both] if self.labelled.classes else both

    def learn(self, x, y):
        leaves = self.leaves(x)
        answer = self.answers(x, leaves)[1]
        if self.labelled.classes:
            error = (np.arange(len(answer)) == y) - answer
            self.adjustments[leaves] += 0.005 * error * (abs(error) >= 0.01)
        else:
            limit = 3 * self.labelled.label_spread
            self.adjustments[leaves] += 0.002 * np.clip(y - answer, -limit, limit)


def nearest(labelled, points, x, power, half_life=np.inf):
    """The 8 nearest points and their distances, of which no two are a multiple of 64 apart."""
    rows, distances = np.vstack([points, x]), np.zeros(len(points), "f4")
    scaled = labelled.scaled(rows)
    for j in FEATURES + np.argsort(-labelled.importance[FEATURES:], kind="stable"):
        weight = float(np.float32(labelled.importance[j] ** 0.7))
        if labelled.categorical[j]:
            codes = np.nan_to_num(rows[:, j], nan=-1)
            gaps = np.float32(1.4 * weight * (codes[:-1] != codes[-1]))
        else:
            along = np.float32(weight * scaled[:, j])
            gaps = abs(along[:-1] - along[-1])
        distances += gaps**power
    # Age adds to a logarithm that is linear between powers of two, and that keeps 12 bits.
    ages, (fractions, exponents) = np.arange(len(points))[::-1], np.frexp(np.float64(distances))
    logs = exponents + 2 * fractions - 2 + ages * np.floor(2**23 / half_life) / 2**23
    logs = np.floor(logs * 4_096) / 4_096
    order = np.lexsort((ages, logs))
    best = order[np.sort(np.unique(order % 64, return_index=True)[1])[:8]]
    return best, 2 ** np.floor(logs[best]) * (1 + logs[best] % 1)


def vote(labelled, points, labels, x, power, half_life=np.inf):
    if not len(labels):
        return log_shares(np.zeros(labelled.classes), 0.1) if labelled.classes else [0]
    best, distances = nearest(labelled, points, x, power, half_life)
    weights, labels = np.exp(-8 * (1 - distances[0] / distances)), np.array(labels)[best]
    if labelled.classes:
        return log_shares(np.bincount(labels.astype(int), weights, labelled.classes), 0.1)
    return [np.average(labels, weights=weights)]


class Neighbours:
    def __init__(self, labelled):
        self.labelled = labelled

    def predict(self, x):
        points, labels = np.array(self.labelled.x), self.labelled.y
        return [vote(self.labelled, points, labels, x, 1, life) for life in (100, 1_500, 30_000)]

    def learn(self, x, y):
        pass


class Prototypes:
    def __init__(self, labelled):
        self.labelled, self.x, self.y, self.mass, self.expiry = labelled, [], [], [], []

    def predict(self, x):
        return [vote(self.labelled, self.x, self.y, x, 2)]

    def learn(self, x, y):
        if len(self.y) < 512:
            at = len(self.y)
            self.x, self.y = [*self.x, x], [*self.y, y]
            self.mass, self.expiry = [*self.mass, 0], [*self.expiry, 0]
        else:
            at = nearest(self.labelled, self.x, x, 2)[0][0]
        if self.y[at] != y:
            self.mass[at] *= 0.6
            if self.mass[at] >= 0.5:
                at = np.argmin(self.expiry)
                self.mass[at] = 0
        self.y[at], self.mass[at] = y, min(self.mass[at] + 1, 30)
        self.expiry[at] = len(self.labelled.y) - 1 + 200 * self.mass[at]
        mean = self.x[at] + np.float64(x - self.x[at]) / self.mass[at]
        is_replaced = self.labelled.categorical | np.isnan(mean) | (self.mass[at] <= 1)
        self.x[at] = np.float32(np.where(is_replaced, x, mean))


def split_mix(seed):
    state = int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0])
    while True:
        bits = state = (state + 0x9E3779B97F4A7C15) % 2**64
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
        yield ((bits ^ bits >> 31) >> 11) / 2**53


class Network:
    """The first layer has a row for the bias and for each input; categories have embeddings."""

    def __init__(self, labelled, seed):
        self.labelled, self.draws = labelled, split_mix(seed)
        first = np.random.default_rng([seed, 2_048]).normal(0, 0.3, (1 + len(labelled.gains), 64))
        self.layers = [first, np.zeros((max(labelled.classes, 1), 65))]
        self.averages = [layer.copy() for layer in self.layers]
        self.embeddings = np.zeros((2_048, 64))

    def forward(self, x, layers):
        importance, categorical = self.labelled.importance, self.labelled.categorical
        is_used = (np.arange(len(x)) >= FEATURES) | (importance > 0.01)
        factors = (importance * is_used) ** 0.35
        factors *= 3 / (np.linalg.norm(factors) or 1)
        dense = np.r_[1, factors * self.labelled.scaled(x) * ~categorical]
        rows = (np.nan_to_num(x, nan=-1) + 157 * np.arange(len(x)))[categorical].astype(int) % 2_048
        units = np.r_[
            np.maximum(dense @ layers[0] + factors[categorical] @ self.embeddings[rows], 0), 1
        ]
        return dense, rows, factors[categorical], units, layers[1] @ units

    def predict(self, x):
        scores = np.array([self.forward(x, layers)[-1] for layers in (self.layers, self.averages)])
        if self.labelled.classes:
            return [log_shares(softmax(one), 1e-3) for one in scores]
        return self.labelled.label_centre + self.labelled.label_spread * scores

    def learn(self, x, y):
        labelled, earlier = self.labelled, len(self.labelled.y) - 1
        ages = [int(next(self.draws) ** 2 * earlier) if earlier else 0 for _ in range(3)]
        for age in (0, *ages):
            x, y = labelled.x[earlier - age], labelled.y[earlier - age]
            dense, rows, factors, units, scores = self.forward(x, self.layers)
            if labelled.classes:
                errors = softmax(scores) - (np.arange(labelled.classes) == y)
            else:
                errors = scores - (y - labelled.label_centre) / labelled.label_spread
                errors = 0.25 * np.clip(errors, -0.5, 0.5)
            errors *= abs(errors) > 0.003
            back = 0.05 * (errors @ self.layers[1] * (units > 0))[:-1]
            self.layers[1] -= 0.008 * np.outer(errors, units)
            self.layers[0] -= np.outer(dense, back)
            self.embeddings[rows] -= np.outer(factors, back)
        if earlier % 16 == 0:
            for layer, average in zip(self.layers, self.averages, strict=True):
                layer *= 1 - 0.0016
                average += max(0.03, 3 / (earlier / 16 + 3)) * (layer - average)


class Consensus:
    def __init__(self, classes):
        self.means = np.zeros((3, classes))

    def predict(self, earlier):
        """From the predictions of the members before it."""
        rates = np.array([1, 0.25, 0.03])
        predictions = [
            log_shares(mean, rate / 20) for mean, rate in zip(self.means, rates, strict=True)
        ]
        self.means += rates[:, None] * (softmax(np.mean(earlier, axis=0)) - self.means)
        return predictions


class ClassSequence:
    rates = np.array([0.25, 0.03, 0.003])

    def __init__(self, classes):
        self.classes, self.shares = np.arange(classes), np.zeros((3, classes))
        self.continued = [[] for _ in range(64)]  # for each length of run, whether it went on

    def outcomes(self, x):
        return self.continued[int(min(np.nan_to_num(x[RUN]), 63))]

    def predict(self, x):
        went_on = np.array(self.outcomes(x), bool)
        weights = 0.995 ** np.arange(len(went_on))[::-1]
        odds = (weights[went_on].sum() + 0.5) / (weights[~went_on].sum() + 0.5)
        shares = [
            log_shares(one, rate / 5) for one, rate in zip(self.shares, self.rates, strict=True)
        ]
        return [*shares, np.log(odds * (len(self.classes) - 1)) * (self.classes == x[LAST])]

    def learn(self, x, y):
        self.shares += self.rates[:, None] * ((self.classes == y) - self.shares)
        self.outcomes(x).append(y == x[LAST])


class NumberSequence:
    def __init__(self):
        self.errors = np.zeros(3)

    def predict(self, x, fitted):
        last = np.nan_to_num(x[LAST], nan=fitted)
        seasonal = np.nan_to_num(x[DAY : DAY + 2], nan=fitted + self.errors[2])
        moved = np.nan_to_num(last + x[DAY_CHANGE : DAY_CHANGE + 2], nan=fitted + self.errors[0])
        return np.r_[fitted + self.errors, last, seasonal, moved][:, None]

    def learn(self, y, fitted):
        self.errors += np.array([1, 0.5, 0.1]) * (y - fitted - self.errors)


def upper_median(values):
    return np.sort(values)[len(values) // 2]


class Mixer:
    def __init__(self, weights, classes):
        self.weights, self.classes = np.array(weights) / sum(weights), classes
        self.covariance, self.mean_error, self.count = 0.01 * np.eye(len(weights)), 0, 0

    def offsets(self, predictions):
        median = upper_median(predictions[:, 0])
        limit = 3 * upper_median(abs(predictions[:, 0] - median))
        return median, np.clip(predictions[:, 0] - median, -limit, limit)

    def predict(self, predictions):
        if self.classes:
            return softmax(self.weights @ predictions)
        median, offsets = self.offsets(predictions)
        return np.array([median + self.weights @ offsets])

    def learn(self, predictions, y, label_delay, since_refit):
        answer = self.predict(predictions)
        if self.classes:
            slope = 1 - answer[int(y)]
            if slope <= 1e-6:
                return
            direction = predictions @ ((np.arange(self.classes) == y) - answer) / slope
            curvature = slope * max(1 - slope, slope / 8)
        else:
            error, direction = y - answer[0], self.offsets(predictions)[1]
            self.count += 1
            size = min(abs(error), 30 * self.mean_error or np.inf)
            self.mean_error += (size - self.mean_error) / min(self.count, 300)
            curvature = 1 / (self.mean_error * max(abs(error), self.mean_error / 4))
            slope = error * curvature
        precision = np.linalg.inv(self.covariance) + curvature * np.outer(direction, direction)
        self.covariance = np.linalg.inv(precision)
        self.weights = self.weights + self.covariance @ direction * slope
        noise = 6e-6 / (1 + min(label_delay, 160) / 8) / np.clip(since_refit / 3_000, 1, 6) ** 3
        self.covariance += np.diag(noise * (self.covariance.diagonal() < 0.01))


def blend(x, y, time, categorical, classes, trees, delay, seed):
    """Each row's history features, member predictions and answer, for at most 1,024 rows."""
    labelled = Labelled(categorical, classes, trees["booster"]["input_gains"])
    second = Prototypes(labelled) if classes else Booster(labelled, trees["change"], True)
    members = [
        Booster(labelled, trees["booster"]),
        second,
        Neighbours(labelled),
        Network(labelled, seed),
    ]
    consensus, sequence = (
        Consensus(classes),
        ClassSequence(classes) if classes else NumberSequence(),
    )
    weights = [0.12, 0.2, *([0.1] if classes else [0.12, 0.2]), 0.04, 0.08, 0.08, 0.15, 0.2]
    mixer, served = Mixer(weights + ([0] * 7 if classes else [0.1] + [0] * 7), classes), []
    for row in range(len(y)):
        known = len(labelled.y)
        features = history_features(x, y, time, categorical, classes, row, known)
        inputs = np.float32(np.r_[features, x[row]])
        predictions = [one for member in members for one in member.predict(inputs)]
        if classes:
            predictions += [*consensus.predict(predictions), *sequence.predict(inputs)]
        else:
            predictions += [*sequence.predict(inputs, predictions[0][0])]
        served.append((inputs, np.array(predictions)))
        yield features, served[-1][1], mixer.predict(served[-1][1])
        if row < delay:
            continue
        (inputs, predictions), label = served[known], y[known]
        labelled.add(inputs, label)
        for member in members:
            member.learn(inputs, label)
        sequence.learn(*((inputs, label) if classes else (label, predictions[0, 0])))
        mixer.learn(predictions, label, inputs[AGE], known)
        if len(labelled.y).bit_count() == 1:
            labelled.refresh()


def best_split(values, is_categorical, edges, gradient, hessian, ridge):
    """The gain, and the interval that goes right: of one category, or up to a threshold."""
    best = 0, (np.inf, np.inf)
    for b in range(63):
        low, high = edges[b] if is_categorical else -np.inf, edges[b + 1]
        right = (low < values) & (values <= high)
        if min(hessian[right].sum(), hessian[~right].sum()) > ridge / 4:
            scores = [
                gradient[side].sum() ** 2 / (hessian[side].sum() + ridge)
                for side in (right, ~right, slice(None))
            ]
            gain = scores[0] + scores[1] - scores[2]
            best = (gain, (low, high)) if gain > max(best[0], 1e-3) else best
    return best


def boost(x, categorical, targets, weights, rounds, depth, rate, ridge, rng):
    """The rows' scores after each round, and each input's gain. NaN counts as the least value."""
    x, is_number = np.nan_to_num(x, nan=-1e30), len(targets) == 1
    sample = np.sort(x[:: len(x) // 512 | 1], axis=0)
    inner = np.where(categorical, np.c_[:62], sample[np.arange(1, 63) * len(sample) // 63])
    edges = [np.r_[-np.inf, np.float32(-1e30), column] for column in inner.T]
    shares = targets @ weights + 0.1
    base = np.median(targets, axis=1) if is_number else np.log(shares / shares.sum())
    unit = np.quantile(abs(targets - base), 0.75) if is_number else 1
    scores, history, threshold = np.tile(base[:, None], len(x)), [], 1
    gains, recent, waiting = np.zeros(x.shape[1]), np.zeros(x.shape[1]), np.zeros(len(targets))
    for *draws, start in rng.random((rounds, x.shape[1] + 1)):
        if is_number:
            errors = (targets - scores) / unit
            hessians = weights * np.minimum(threshold / abs(errors), 1)
            gradients = hessians * errors
        else:
            chances = softmax(scores, axis=0)
            gradients, hessians = weights * (targets - chances), weights * chances * (1 - chances)
        k = waiting.argmax()  # the class whose hessians have built up most since its last tree
        waiting[k] = 0
        waiting += hessians.sum(axis=1)
        sizes = abs(gradients[k]) + hessians[k] / 2
        odds = np.minimum(sizes / sizes.sum() * max(0.3 * len(x), 400), 1)
        is_drawn = np.diff(np.floor(start + np.cumsum(odds)), prepend=0) > 0
        inputs = np.arange(x.shape[1])
        if recent.any():
            shares = 0.85 * np.sqrt(recent) / np.sqrt(recent).sum() + 0.15 / len(recent)
            inputs = inputs[draws < np.minimum(shares * (10 + len(recent) // 16), 0.85)]
        recent[inputs] *= 0.7
        leaves, growing = [], [np.ones(len(x), bool)]
        for _ in range(depth):
            nodes, growing = growing, []
            for node in nodes:
                rows = node & is_drawn
                derivatives = (gradients[k] / odds)[rows], (hessians[k] / odds)[rows]
                splits = {
                    j: best_split(x[rows, j], categorical[j], edges[j], *derivatives, ridge)
                    for j in inputs
                }
                recent[inputs] += [0.02 * gain for gain, _ in splits.values()]
                j = max(splits, key=lambda j, splits=splits: splits[j][0])
                gain, (low, high) = splits[j]
                recent[j], gains[j] = recent[j] + gain, gains[j] + gain
                right = (low < x[:, j]) & (x[:, j] <= high)
                growing += [node & ~right, node & right] if gain else []
                leaves += [] if gain else [node]
        for leaf in leaves + growing:
            step = rate * gradients[:, leaf].sum(axis=1) / (hessians[:, leaf].sum(axis=1) + ridge)
            step = unit * step if is_number else np.clip(step * (1 - 1 / len(targets)), -1.5, 1.5)
            scores[:, leaf] += step[:, None]
        if is_number:
            threshold = 0.7 * np.mean(weights * np.minimum(abs(errors), 20 * threshold))
        history.append(scores.T.copy())
    return history, gains
