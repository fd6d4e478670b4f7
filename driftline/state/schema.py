"""The keys of a saved state, as docs/state.md describes them.

All but the `Part`s is durable: changing a key or its meaning takes a new format and a migration.
"""

from typing import Any, Literal, TypedDict

import numpy as np

Id = str | int  # a row without an id goes by its number
Json = dict[str, Any]


class Part(TypedDict):
    """What can be rebuilt from the durable rows. Only `revision` of `kind` can read `state`."""

    kind: str
    revision: int
    settings: Json
    state: Any


class Columns(TypedDict):
    names: list[str]
    kinds: list[Literal["numeric", "categorical", "clock"]]
    categories: list[list[str]]
    time: str | None
    ignored: dict[str, str]
    empty: list[str]
    in_use: int


class Classes(TypedDict):
    task: Literal["auto", "classify", "regress"]
    labels: list[Any]
    codes: list[int]


class Rows(TypedDict):
    number: np.ndarray
    time: np.ndarray
    features: np.ndarray
    answer: np.ndarray
    prediction: np.ndarray
    model_version: np.ndarray
    last_label: np.ndarray
    label: np.ndarray
    labelled_at: np.ndarray
    entity_features: np.ndarray
    words: np.ndarray
    # These three are the serving model's, and are rebuilt with it.
    history_features: np.ndarray
    member_predictions: np.ndarray
    model_scores: np.ndarray


class Answers(TypedDict):
    answer: np.ndarray
    prediction: np.ndarray
    model_version: np.ndarray
    classes: np.ndarray


class Ids(TypedDict):
    waiting: list[Id]
    waiting_numbers: np.ndarray
    recent: list[Id]
    recent_numbers: np.ndarray
    recent_answers: Answers
    early: list[str]
    early_labels: np.ndarray
    repeated_rows: int
    repeated_labels: int
    expired_labels: int


class Counters(TypedDict):
    rows: int
    labels: int
    expired_rows: int
    dropped_labels: int
    last_label: float
    last_time: float
    label_time: float
    label_sums: np.ndarray


class Events(TypedDict):
    recent: list[Json]
    counts: dict[Literal["events", "drifts", "retrains", "rejected_fits", "failed_fits"], int]


class Model(TypedDict):
    columns: list[str]  # as of its last turn at serving
    kinds: list[int]
    classes: int
    plan: Json
    seed: int
    trees: Json | None
    part: Any  # a Part


class Version(TypedDict):
    version: int
    row: int
    reason: str
    training_rows: int
    check: Json | None
    model: Model


class Versions(TypedDict):
    kept: list[Version]
    serving: int
    newest: int
    serving_since: int
    pinned: bool
    obsolete: bool
    trained_through: int
    mean_label: np.ndarray
    used_columns: np.ndarray


class Training(TypedDict):
    fits_requested: int
    class_buffer: Rows
    first_rows: Rows
    label_request: list[int]
    normaliser_rows: np.ndarray
    long_fitted_at: int
    long_tried_at: int


class LongMemory(TypedDict):
    blocks: list[dict[str, np.ndarray]]
    added_labels: int
    dropped_rows: int


class Memory(TypedDict):
    histories: Json  # plan, tables, word_weights and evicted_keys
    long_memory: LongMemory
    reviewed_at: int


class Timeline(TypedDict):
    row_sums: np.ndarray
    row_span: int
    label_sums: np.ndarray
    label_span: int
    origins: np.ndarray
    delays: np.ndarray
    label_totals: np.ndarray
    usual_label: float
    labels: int


class State(TypedDict):
    settings: Json
    columns: Columns
    classes: Classes
    served_rows: Rows
    labelled_rows: Rows
    memory: Memory
    ids: Ids
    counters: Counters
    events: Events
    versions: Versions
    training: Training
    timeline: Timeline
    diagnostics: list[Json]
    parts: dict[str, Any]  # each a Part


class Fit(TypedDict):
    """A finished fit, as a journal holds it."""

    attempt: int
    reason: str | None
    outcome: Literal["swapped", "rejected", "failed"]
    summary: str
    training_rows: int
    trained_through: int
    mean_label: np.ndarray | None
    check: Json | None
    model: Model | None
    policy: Part | None
    detector: Part | None
    first_rows: Rows | None
    was_long: bool
