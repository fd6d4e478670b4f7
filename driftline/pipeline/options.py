"""The settings of the loop. Imports nothing heavy, because `--help` reads them."""

from typing import Any, Literal

from driftline.core.settings import Configured, Count, NonNegativeInt, Probability, option

ColumnKind = Literal["numeric", "categorical", "time", "ignore"]

# What was learned does not depend on these, so a running loop can take new values.
ADJUSTABLE = ("max_pending", "max_early_labels", "keep_versions", "check_rows", "verbose")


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
        {}, "A column's kind, as NAME=numeric, categorical, time or ignore."
    )
    task: Literal["auto", "classify", "regress"] = option(
        "auto", "Whether labels are classes or quantities."
    )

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

    max_pending: Count = option(1_000_000, "Most rows kept waiting for a label.")
    max_early_labels: Count = option(100_000, "Most labels kept waiting for their row.")
    id_memory: Count = option(100_000, "For how many rows a repeated id or label is recognised.")
    keep_versions: Count = option(5, "Model versions kept for a rollback, the serving one too.")
    max_events: Count = option(1_000, "Most events kept.")
    history_size: NonNegativeInt = option(0, "Labelled rows kept as diagnostics.")
    reporting: bool = option(False, "Keep features and labels in the diagnostics too.")
    verbose: bool = option(False, "Log each event.")
    seed: NonNegativeInt = option(0, "Seed of everything random.")
