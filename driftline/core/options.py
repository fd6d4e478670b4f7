"""The settings of a pipeline. Imports nothing heavy, because `--help` reads them."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypedDict, TypeVar

from driftline.core.settings import Configured, Count, NonNegativeInt, Probability, option

F = TypeVar("F", bound=Callable[..., Any])
ColumnKind = Literal["numeric", "categorical", "text", "time", "ignore"]


class Options(Configured):
    model: Any = option("auto", "The model that predicts.")
    detector: Any = option("auto", "The drift detector.")
    policy: Any = option("auto", "When to retrain, and on which rows.")
    model_settings: dict[str, Any] = option({}, "A setting of the model, as NAME=VALUE.")
    detector_settings: dict[str, Any] = option({}, "A setting of the detector, as NAME=VALUE.")
    policy_settings: dict[str, Any] = option({}, "A setting of the policy, as NAME=VALUE.")

    target: str | None = option(None, "The column or field that holds the label.")
    time: str | None = option(None, "The column or field that holds each row's time.")
    id_field: str = option("id", "The column or field that identifies a row; never a feature.")
    columns: dict[str, ColumnKind] = option(
        {}, "A column's kind, as NAME=numeric, categorical, text, time or ignore."
    )
    task: Literal["auto", "classify", "regress"] = option(
        "auto", "Whether labels are classes or quantities."
    )
    entities: str | list[str] = option(
        "auto", "Columns that say who a row is about, as customer_id,store+item; or none."
    )
    timezone: str = option("UTC", "The zone whose clock and calendar count, such as Europe/Paris.")
    with_histories: bool = option(False, "Give each row's history features with its prediction.")

    period: int | str | None = option(None, "Retrain this often: labels, or a duration such as 7d.")
    window: int | str | None = option(None, "Train on this much: labels, or a duration.")
    false_alarm_every: Count | None = option(
        None, "Rows per false alarm that the auto detectors may spend (100,000 if not given)."
    )
    watch: str = option(
        "errors", "What a one-feature detector watches: errors, labels, mean or a column's name."
    )

    metric: Literal["accuracy", "mcc", "f1", "balanced_accuracy"] = option(
        "accuracy", "What the choice of class is tuned for."
    )
    threshold: Probability | None = option(
        None, "Predict the positive class above this probability, instead of tuning."
    )
    positive: str | int | float | bool | None = option(
        None, "The positive one of two classes (the later in sort order if not given)."
    )

    warmup_size: Count = option(100, "Labels needed for the first fit, and for one after a drift.")
    active_warmup: bool = option(False, "Also fit during the warm-up, on the labels so far.")
    incremental_memory: bool = option(False, "Also refit after every further warm-up's worth.")
    class_balance: Literal["inactive", "buffer"] = option(
        "inactive", "With buffer, train on the last half warm-up of each class."
    )
    obsolete_model: Literal["last_model", "majority", "null"] = option(
        "last_model", "What serves between a drift and the next model."
    )
    normaliser: Literal["zscore", "minmax", "none"] = option(
        "zscore", "How numbers are scaled for the models that need it."
    )
    normaliser_memory: NonNegativeInt = option(
        0, "Fit the normaliser on this many recent distinct rows instead of the training rows."
    )
    check_rows: NonNegativeInt = option(
        128, "Most labels held back to check a new model; 0 turns the check off."
    )
    react_every: Count = option(128, "Labels between the points at which a drift is acted on.")

    memory: str | int = option("1GB", "For waiting rows, labelled rows and histories together.")
    max_pending: Count | None = option(
        None, "Most rows kept waiting for a label (as many as memory allows if not given)."
    )
    max_early_labels: Count = option(100_000, "Most labels kept waiting for their row.")
    id_memory: Count = option(100_000, "For how many rows a repeated id or label is recognised.")
    keep_versions: Count = option(5, "Model versions kept for a rollback, the serving one too.")
    max_events: Count = option(1_000, "Most events kept.")
    history_size: NonNegativeInt = option(0, "Labelled rows kept as diagnostics.")
    reporting: bool = option(False, "Keep features and labels in the diagnostics too.")
    verbose: bool = option(False, "Log each event.")
    seed: NonNegativeInt = option(0, "Seed of everything random.")

    def differences(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The options that these values would change, with the values that they would get.

        `columns` adds to the kinds given before. Another part drops the settings of the last.
        """
        wanted = dict(given)
        if "columns" in given or "time" in given:
            columns = Options(columns=given.get("columns", {})).columns
            times = [name for name, kind in columns.items() if kind == "time"]
            time = wanted["time"] = given.get(
                "time", times[0] if times and self.time else self.time
            )
            is_new = times or time != self.time
            earlier = {n: k for n, k in self.columns.items() if k != "time" or not is_new}
            wanted["columns"] = earlier | columns
            if "time" not in given and columns.get(str(time), "time") != "time":
                wanted["time"] = None
        for role in ("model", "detector", "policy"):
            if role in given and given[role] != getattr(self, role):
                wanted.setdefault(f"{role}_settings", {})
        # What would now contradict a given option goes back to its default.
        if given.get("detector", self.detector) != self.detector:
            wanted.setdefault("false_alarm_every", None)
        if given.get("threshold") is not None:
            wanted.setdefault("metric", "accuracy")
        elif given.get("metric", "accuracy") != "accuracy":
            wanted.setdefault("threshold", None)
        if str(wanted.get("positive")) == str(self.positive):  # a flag gives it as text
            wanted.pop("positive", None)
        checked = Options.from_settings(wanted).settings()
        return {name: checked[name] for name in wanted if checked[name] != getattr(self, name)}


# The same names and types for editors and type checkers; a test keeps them in step.
class TuningKeywords(TypedDict, total=False):
    model_settings: dict[str, Any]
    detector_settings: dict[str, Any]
    policy_settings: dict[str, Any]
    time: str | None
    id_field: str
    columns: dict[str, ColumnKind]
    task: Literal["auto", "classify", "regress"]
    entities: str | list[str]
    timezone: str
    with_histories: bool
    period: int | str | None
    window: int | str | None
    false_alarm_every: int | None
    watch: str
    metric: Literal["accuracy", "mcc", "f1", "balanced_accuracy"]
    threshold: float | None
    positive: str | int | float | bool | None
    warmup_size: int
    active_warmup: bool
    incremental_memory: bool
    class_balance: Literal["inactive", "buffer"]
    obsolete_model: Literal["last_model", "majority", "null"]
    normaliser: Literal["zscore", "minmax", "none"]
    normaliser_memory: int
    check_rows: int
    react_every: int
    memory: str | int
    max_pending: int | None
    max_early_labels: int
    id_memory: int
    keep_versions: int
    max_events: int
    history_size: int
    reporting: bool
    verbose: bool
    seed: int


class StealthyKeywords(TuningKeywords, total=False):
    target: str | None


class BacktestKeywords(TuningKeywords, total=False):
    model: Any
    detector: Any
    policy: Any


class AllKeywords(StealthyKeywords, BacktestKeywords, total=False):
    pass


def showing_options(function: F) -> F:
    """Spell out a function's `**options`, with their defaults, for `help` and notebooks."""
    signature, defaults = inspect.signature(function), Options().settings()
    *own, _ = signature.parameters.values()
    more = [
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=defaults[name], annotation=hint
        )
        for name, hint in AllKeywords.__annotations__.items()
        if name not in signature.parameters
    ]
    function.__signature__ = signature.replace(parameters=own + more)  # type: ignore[attr-defined]
    return function
