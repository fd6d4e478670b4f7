"""What a page shows, as plain values. Empty parts are left out."""

from typing import Literal

from msgspec import Struct

from driftline.pipeline.events import Drift

Values = list[float | None]  # one per bucket of rows


class Tile(Struct):
    label: str
    value: str
    note: str = ""


class Table(Struct):
    title: str
    columns: list[str]
    rows: list[list[str]]


class Axis(Struct):
    rows: int
    span: int  # rows per bucket
    times: Values  # each bucket's mean, in seconds since 1970


class Curve(Struct):
    name: str
    role: Literal["model", "rival", "baseline"]
    values: Values


class FeatureStrip(Struct):
    name: str
    changes: list[float]  # from 0, as at the start, to 1
    summaries: list[str]


class Labels(Struct):
    coverage: Values
    delays: dict[str, float]  # the share of labels by rows of delay


class Page(Struct, kw_only=True):
    kind: str
    title: str
    headline: str
    axis: Axis
    detail: str = ""
    notes: list[str] = []
    tiles: list[Tile] = []
    is_rate: bool = True  # the curves are error rates, not absolute errors
    curves: list[Curve] = []
    drifts: list[int] = []
    swaps: list[int] = []
    known_changes: dict[int, str] = {}
    strips: list[FeatureStrip] = []
    features: int = 0  # of which `strips` are the most changed
    incidents: list[Drift] = []
    incident_count: int = 0
    ranking: Table | None = None
    notices: Table | None = None
    tables: list[Table] = []
    labels: Labels | None = None
    is_live: bool = False
