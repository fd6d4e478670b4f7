"""Generated streams of the kinds that companies have. Each takes a seeded generator."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit

START, DAY = np.datetime64("2021-01-04T00:00:00"), 86_400


def times(days: np.ndarray) -> np.ndarray:
    return START + (days * DAY).astype("timedelta64[s]")


def _wandering(rng: np.random.Generator, keys: int, steps: int, life: float) -> np.ndarray:
    """[keys, steps] of unit variance, each forgetting its past over `life` steps."""
    kept = np.exp(-1 / life)
    shocks = rng.normal(size=(keys, steps)) * np.sqrt(1 - kept**2)
    return lfilter([1], [1, -kept], shocks, zi=rng.normal(size=(keys, 1)))[0]


def _popular(rng: np.random.Generator, keys: int, rows: int) -> np.ndarray:
    shares = rng.lognormal(0, 1.2, keys)
    return rng.choice(keys, rows, p=shares / shares.sum())


def demand(rng: np.random.Generator, shops: int = 10, items: int = 25) -> pd.DataFrame:
    """Units sold per shop, item and day for 800 days, with promotions and seasons."""
    day, shop, item = np.indices((800, shops, items)).reshape(3, -1)
    series, promotion = shop * items + item, rng.random(len(day)) < 0.08
    season = np.sin(2 * np.pi * (day / 365.25 + rng.random(items)[item]))
    log_mean = (
        rng.normal(2, 0.5, shops)[shop]
        + rng.normal(0.5, 0.9, items)[item]
        + rng.normal(0, 0.4, shops * items)[series]
        + rng.normal(0, 0.25, (shops, 7))[shop, day % 7]
        + rng.uniform(0, 0.5, items)[item] * season
        + rng.uniform(0, 0.8, items)[item] * promotion
        + 0.25 * _wandering(rng, shops * items, 800, 40)[series, day]
        + 0.15 * _wandering(rng, shops, 800, 5)[shop, day]
    )
    sold = rng.poisson(np.exp(log_mean) * rng.gamma(30, 1 / 30, len(day)))
    columns = {"shop": shop, "item": item + 100, "promotion": promotion, "target": sold * 1.0}
    return pd.DataFrame({"time": times(day), **columns})


def ratings(rng: np.random.Generator, rows: int = 200_000) -> pd.DataFrame:
    """Half-star ratings of 2,000 products by 6,000 users, each with a taste for some genres."""
    day = np.sort(rng.random(rows)) * 400
    user, product = _popular(rng, 6_000, rows), _popular(rng, 2_000, rows)
    genre = rng.integers(8, size=2_000)[product]
    liking = (
        rng.normal(3.4, 0.5, 2_000)[product]
        + 0.5 * _wandering(rng, 6_000, 400, 300)[user, day.astype(int)]
        + rng.normal(0, 0.35, (6_000, 8))[user, genre]
        + rng.normal(0, 0.6, rows)
    )
    columns = {"user": user, "product": product, "genre": np.char.add("g", genre.astype(str))}
    return pd.DataFrame(
        {"time": times(day), **columns, "target": (2 * liking).round().clip(1, 10) / 2}
    )


def stations(rng: np.random.Generator, count: int = 20) -> pd.DataFrame:
    """Hourly temperatures at weather stations for 300 days, in four regions."""
    hour, station = np.indices((7_200, count)).reshape(2, -1)
    front = _wandering(rng, 4, 7_200, 60)[station % 4, hour]
    cloud = expit(_wandering(rng, count, 7_200, 12)[station, hour] - front)
    daily = np.sin(2 * np.pi * (hour - 9 - rng.normal(0, 1, count)[station]) / 24)
    degrees = (
        rng.normal(8, 5, count)[station]
        - 10 * np.cos(2 * np.pi * hour / 8_766)
        + rng.uniform(3, 9, count)[station] * daily * (1.2 - cloud)
        + 4 * front
        + 1.5 * _wandering(rng, count, 7_200, 20)[station, hour]
    )
    pressure = rng.normal(1_000, 12, count)[station] + 5 * front + rng.normal(0, 4, len(hour))
    columns = {"station": np.char.add("s", station.astype(str)), "cloud": cloud.round(2)}
    return pd.DataFrame(
        {"time": times(hour / 24), **columns, "pressure": pressure.round(1), "target": degrees}
    )


def bookings(rng: np.random.Generator, rows: int = 150_000) -> pd.DataFrame:
    """Whether a hotel booking is cancelled; guests, agents and hotels each have their habits."""
    day = np.sort(rng.random(rows)) * 500
    guest, agent, hotel = (_popular(rng, keys, rows) for keys in (30_000, 300, 60))
    lead, markup = rng.exponential(45, rows).astype(int), rng.normal(0, 0.25, rows)
    is_prepaid = rng.random(rows) < 0.2
    odds = (
        rng.normal(-2.2, 1, 30_000)[guest]
        + 0.7 * _wandering(rng, 300, 500, 60)[agent, day.astype(int)]
        + rng.normal(0, 0.3, 60)[hotel]
        + 0.35 * np.log1p(lead)
        + 1.5 * markup
        - 1.5 * is_prepaid
    )
    return pd.DataFrame(
        {
            "time": times(day),
            "guest": np.char.add("guest-", guest.astype(str)),
            "agent": agent,
            "hotel": np.char.add("h", hotel.astype(str)),
            "lead_days": lead,
            "nights": rng.integers(1, 8, rows),
            "price": np.exp(rng.normal(4.7, 0.6, 60)[hotel] + markup).round(2),
            "prepaid": is_prepaid,
            "target": (rng.random(rows) < expit(odds)) * 1,
        }
    )


def office(rng: np.random.Generator, days: int = 14) -> pd.DataFrame:
    """Whether a room is in use, by the minute. The light almost decides it; the air lags."""
    day, minute = np.indices((days, 1_440)).reshape(2, -1)
    rows = len(day)

    def between(start: float, spread: float, length: float) -> np.ndarray:
        first = rng.normal(start, spread, days)[day]
        return (minute > first) & (minute < first + rng.uniform(0.6, 1.3, days)[day] * length)

    is_lit = between(480, 30, 600) & ~between(760, 30, 50) & ((day + rng.integers(7)) % 7 < 5)
    is_used = is_lit & ~between(600, 60, 8) & ~between(950, 90, 8)
    slow = _wandering(rng, 4, rows, 2_000)
    sun = np.maximum(np.sin(np.pi * (minute - 450) / 560), 0) * rng.uniform(30, 280, days)[day]
    warmth, breath = (lfilter([1 / life], [1, 1 / life - 1], is_used * 1.0) for life in (200, 80))
    columns = {
        "temperature": 20 + 0.6 * slow[0] + 2 * warmth + sun / 300,
        "humidity": 27 + 4 * slow[1] + 2 * breath,
        "light": is_lit * (410 + 10 * slow[2]) + sun * rng.normal(1, 0.03, rows),
        "co2": 500 + 50 * slow[3] + rng.uniform(300, 1_200, days)[day] * breath,
    }
    frame = pd.DataFrame({"time": times(day + minute / 1_440), **columns, "target": is_used * 1})
    return frame.iloc[rng.integers(1_440) :].round(dict.fromkeys(columns, 2))


def runs(rng: np.random.Generator, rows: int = 20_000) -> pd.DataFrame:
    """Labels in runs of hundreds, one feature that almost decides them, and three that wander."""
    y = np.repeat(np.arange(rows) % 2, rng.integers(200, 900, rows))[:rows]
    signal = y + 0.12 * _wandering(rng, 1, rows, 30)[0] + rng.normal(0, 0.1, rows)
    others = {f"other_{j}": cells for j, cells in enumerate(_wandering(rng, 3, rows, 500))}
    is_wrong = np.repeat(rng.random(rows) < 0.01, 5)[:rows]
    return pd.DataFrame({"signal": signal, **others, "target": y ^ is_wrong})
