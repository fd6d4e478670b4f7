"""What a team would run without driftline. Each peer answers the second half of a stream."""

from typing import NamedTuple

import numpy as np
import pandas as pd

REFITS = 10  # over the second half, each on all the labels known by then
WIDE = 400  # categories, beyond which a key is left to its history features
RARE, KEPT_SHARE = 0.05, 0.15  # with so rare a class, this share of the other's rows is enough


class Recipe(NamedTuple):
    """What an engineer who knows the stream picks by hand."""

    delay: str
    keys: str  # separated by spaces, the main one first; + joins
    windows: str
    values: str = ""  # numbers to compare with the key's past
    lags: str = ""  # of the main key's label
    regress: bool = False

    @property
    def key_columns(self) -> list[list[str]]:
        return [key.split("+") for key in self.keys.split()]


def _duration(text: str) -> pd.Timedelta:
    return pd.Timedelta(text.replace("d", "D"))


def _seconds(frame: pd.DataFrame) -> np.ndarray:
    return frame["time"].to_numpy().astype("datetime64[s]").astype(np.int64)


class _KeyedPast:
    """Sums over a key's rows between two moments, from running totals in key and time order."""

    def __init__(self, frame: pd.DataFrame, columns: list[str]) -> None:
        group = frame.groupby(columns, dropna=False).ngroup().to_numpy(np.int64)
        self.start, self.now = group * 2**34, group * 2**34 + _seconds(frame)
        self.order = np.argsort(self.now, kind="stable")
        self.sorted, self.own = self.now[self.order], np.argsort(self.order)

    def until(self, ago: pd.Timedelta) -> np.ndarray:
        return np.searchsorted(self.sorted, self.sorted - int(ago.total_seconds()), "right")[
            self.own
        ]

    def mean(self, values: np.ndarray, first: np.ndarray, stop: np.ndarray) -> np.ndarray:
        totals = np.concatenate([[0], np.nancumsum(values[self.order])])
        return (totals[stop] - totals[first]) / np.where(stop > first, stop - first, np.nan)


def _history_features(frame: pd.DataFrame, recipe: Recipe, y: np.ndarray) -> pd.DataFrame:
    delay, features = _duration(recipe.delay), {}
    for k, columns in enumerate(recipe.key_columns):
        past = _KeyedPast(frame, columns)
        known = past.until(delay)
        has_label = (known > 0) & (past.sorted[known - 1] >= past.start)
        features[f"{k}_last"] = np.where(has_label, y[past.order[known - 1]], np.nan)
        for window in recipe.windows.split():
            first_label, first_row = (past.until(a + _duration(window)) for a in (delay, 0 * delay))
            features[f"{k}_labels_{window}"] = known - first_label
            features[f"{k}_mean_{window}"] = past.mean(y, first_label, known)
            features[f"{k}_rows_{window}"] = past.own - first_row
            for name in recipe.values.split():
                values = frame[name].to_numpy(float)
                usual = np.abs(past.mean(values, first_row, past.own))
                features[f"{k}_{name}_{window}"] = values / (usual + 1e-6)
        for lag in recipe.lags.split() if k == 0 else ():
            at = past.until(_duration(lag)) - 1
            is_exact = past.sorted[at] == past.now - _duration(lag).total_seconds()
            features[f"0_lag_{lag}"] = np.where(is_exact, y[past.order[at]], np.nan)
    return pd.DataFrame(features, dtype=np.float32)


def _columns(frame: pd.DataFrame) -> pd.DataFrame:
    clock, x = frame["time"].dt, frame.drop(columns=["time", "target"])
    x = x.astype(dict.fromkeys(x.select_dtypes(exclude=["number", "bool"]), "category"))
    return x.assign(_hour=clock.hour, _weekday=clock.day_of_week, _yearday=clock.day_of_year)


def hand_built(frame: pd.DataFrame, recipe: Recipe) -> np.ndarray:
    """LightGBM on the columns, the calendar and point-in-time features of the chosen keys."""
    import lightgbm

    y, x, level = frame["target"].to_numpy(float), _columns(frame), np.zeros(len(frame))
    x = x.drop(columns=[n for n in x.select_dtypes("category") if x[n].nunique() > WIDE])
    x = x.join(_history_features(frame, recipe, y))
    params = {"objective": "binary", "learning_rate": 0.05, "num_leaves": 31}
    if recipe.regress:
        params = {"objective": "l1", "learning_rate": 0.1, "num_leaves": 63}
        recent = x[f"0_mean_{recipe.windows.split()[1]}"]
        level = recent.fillna(x["0_last"]).fillna(0).to_numpy(float)
        x = x.join(x.filter(regex="^0_(last|mean|lag)").sub(level, axis=0).add_suffix("_gap"))
    params |= {"min_data_in_leaf": 50, "lambda_l2": 10, "feature_fraction": 0.7}
    params |= {"num_threads": 1, "verbosity": -1}
    answers, rng = np.full(len(y), np.nan), np.random.default_rng(0)
    for part in np.array_split(np.arange(len(y) // 2, len(y)), REFITS):
        known = np.flatnonzero(frame["time"] <= frame["time"][part[0]] - _duration(recipe.delay))
        is_thinned = not recipe.regress and y[known].mean() < RARE
        chances = np.where(is_thinned & (y[known] == 0), KEPT_SHARE, 1.0)
        is_drawn = rng.random(len(known)) < chances
        drawn = known[is_drawn]
        data = lightgbm.Dataset(x.iloc[drawn], (y - level)[drawn], weight=1 / chances[is_drawn])
        model = lightgbm.train(params, data, 200)
        answers[part] = level[part] + model.predict(x.iloc[part], num_threads=1)
    return answers


def vowpal_wabbit(frame: pd.DataFrame, recipe: Recipe, rate: float) -> np.ndarray:
    """Online, on hashed columns, keys and calendar parts, with each key crossed with the week."""
    from vowpalwabbit import Workspace

    x, y, seconds = _columns(frame), frame["target"].to_numpy(float), _seconds(frame)
    keys = {name for columns in recipe.key_columns for name in columns}
    text = pd.Series("|k", index=x.index)
    for k, columns in enumerate(recipe.key_columns):
        text += f" k{k}"
        for name in columns:
            text += "=" + pd.Series(pd.factorize(x[name])[0]).astype(str)
    text += " |w " + (x["_yearday"] // 7).astype(str) + " |x"
    for j, name in enumerate(name for name in x if name not in keys):
        if x[name].dtype == "category" or name.startswith("_"):
            text += f" x{j}=" + pd.Series(pd.factorize(x[name])[0]).astype(str)
        else:
            text += f" x{j}:" + x[name].astype(float).fillna(0).astype(str)
    # Numbers are learned as logarithms, under which keys of all sizes share their seasons.
    is_logged = recipe.regress and np.mean(y <= 0) < 0.2
    labels = np.log1p(y.clip(0)) if is_logged else y if recipe.regress else 2 * y - 1
    centre = labels[: len(y) // 100].mean() if recipe.regress else 0
    task = (
        "-q kw --loss_function quantile"
        if recipe.regress
        else "--loss_function logistic --link logistic"
    )
    model, lines = Workspace(f"--quiet -b 24 -l {rate} {task}"), text.tolist()
    known = np.searchsorted(seconds, seconds - _duration(recipe.delay).total_seconds(), "right")
    answers, learned = np.empty(len(y)), 0
    for row, line in enumerate(lines):
        for old in range(learned, known[row]):
            model.learn(f"{labels[old] - centre} {lines[old]}")
        answers[row], learned = model.predict(line), known[row]
    answers += centre
    return np.expm1(answers) if is_logged else answers


def mlforecast(frame: pd.DataFrame, recipe: Recipe) -> np.ndarray:
    """For weekly series: a week ahead, from lags and rolling means. A missing week counts as 0."""
    from lightgbm import LGBMRegressor
    from mlforecast import MLForecast
    from mlforecast.lag_transforms import RollingMean

    columns = recipe.key_columns[0]
    table = frame.pivot(index="time", columns=columns, values="target").fillna(0)
    series = table.stack(columns).rename("y").reset_index().rename(columns={"time": "ds"})
    series["unique_id"] = series.groupby(columns).ngroup()
    forecaster = MLForecast(
        LGBMRegressor(objective="l1", n_estimators=200, num_leaves=63, n_jobs=1, verbosity=-1),
        freq=pd.infer_freq(table.index),
        lags=[1, 2, 3, 51, 52, 53],
        lag_transforms={1: [RollingMean(weeks, min_samples=1) for weeks in (4, 13, 52)]},
        date_features=["dayofyear"],
    )
    weeks = frame["time"][len(frame) // 2 :].nunique()
    forecasts = forecaster.cross_validation(
        series, weeks, h=1, refit=-(-weeks // REFITS), static_features=columns, dropna=False
    )
    keyed = forecasts.merge(series.drop(columns="y")).rename(columns={"ds": "time"})
    return frame.merge(keyed, "left", on=["time", *columns])["LGBMRegressor"].to_numpy()
