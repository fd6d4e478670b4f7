"""Makes models from the stored rows: after a change of settings, or of the model's code."""

import copy
import dataclasses
from collections.abc import Callable
from functools import partial

import numpy as np

from driftline.core.errors import SettingError
from driftline.core.rows import Rows
from driftline.models import Model
from driftline.pipeline.join import ServedRows
from driftline.pipeline.steps import interleave
from driftline.pipeline.training.model_inputs import ModelInputs
from driftline.pipeline.training.trainer import Progress, Trainer
from driftline.pipeline.training.versions import Version

# Shares of the labels after which an online model is fitted, so that what it learns about its
# fitted parts comes from rows that they had not seen. Chosen by hand.
_FITS_AT = (1 / 8, 1 / 4, 1 / 2, 3 / 4)


def replace_model(trainer: Trainer, served: ServedRows, at: Progress) -> None:
    """Train a model of the present settings on the stored rows, as the next version."""
    versions, labelled = trainer.versions, trainer.window.all()
    if versions.pinned:
        raise SettingError(
            f"version {versions.serving} is pinned, and this change would replace it; "
            "unpin it first"
        )
    versions.drop_all(trainer.layout)
    if labelled.size:
        online, result = _new_model(trainer, served, at), trainer.refit(at, at.rows)
        is_enough = labelled.size >= trainer.options.warmup_size and np.ptp(labelled.y) > 0
        if result.model is None and is_enough:
            raise SettingError(f"the new model cannot be trained: {result.summary}")
        if model := result.model or (online if online.online else None):
            version = Version(versions.newest + 1, at.rows, "rebuild", result.training_rows)
            versions.add(version, model, trainer.window.last(0), online)
        if result.mean_label is not None:
            versions.note_training(at.labels, result.mean_label)
    trainer.restart_schedule(at)


def restore_versions(
    trainer: Trainer, outdated: list[tuple[Version, Model | None]], served: ServedRows, at: Progress
) -> None:
    """Versions of another revision keep their numbers. One without fitted trees is fitted again."""
    versions, no_rows = trainer.versions, trainer.window.last(0)
    is_serving = any(version.version == versions.serving for version, _ in outdated)
    online = _new_model(trainer, served, at) if is_serving else versions.model
    for version, model in outdated:
        goes_on = version.version == versions.serving and not versions.pinned
        model = model or trainer.refit(at, at.rows if goes_on else version.row).model
        if model := model or (copy.deepcopy(online) if online.online else None):
            versions.put_back(version, model, no_rows, online)
    if not any(version.serving for version in versions.listed()):  # the rows hold one class, say
        trainer.set_pinned(False)
        versions.drop_all(trainer.layout)
        trainer.restart_schedule(at)


def _new_model(trainer: Trainer, served: ServedRows, at: Progress) -> Model:
    """An online one has learned the stored rows, which now have its features."""
    model = trainer.versions.model.fresh().start(trainer.layout, trainer.options.seed)
    if not model.online:
        return model
    job, labelled = dataclasses.replace(trainer.job(at), is_long=False), trainer.window.all()

    def fit(rows: Rows) -> Model | None:
        is_enough = rows.size >= trainer.options.warmup_size
        return job.on(rows, np.ones(rows.size)).run().model if is_enough else None

    model, rows = _replay(model, served.with_labelled(labelled), labelled, fit)
    for store in (served, trainer.window):
        store.rewrite(partial(_with_features, rows), trainer.layout)
    trainer.rewrite_rows(partial(_with_features, rows))
    return model


def _replay(
    model: Model, rows: Rows, labelled: Rows, fit: Callable[[Rows], Model | None]
) -> tuple[Model, Rows]:
    """Answer and learn in the stream's order. Returns the model, and what it made of `rows`."""
    blank, layout = model.blank_rows(rows.size), model.layout
    rows = rows._replace(
        member_predictions=blank.member_predictions,
        history_features=blank.history_features,
        model_scores=blank.model_scores,
    )
    scratch = rows._replace(answer=blank.answer)  # the answers that were served stand
    label_slots = np.searchsorted(rows.number, labelled.number)
    after = np.searchsorted(rows.number, labelled.labelled_at)
    slots, labels = interleave(rows.size, label_slots, labelled.y, after)
    label_steps = np.flatnonzero(~np.isnan(labels))
    start = label_steps[0]  # as in the engine, a model begins with its first label
    for count in [int(share * labelled.size) for share in _FITS_AT if model.needs_fit]:
        stop = label_steps[count]
        ModelInputs(model.layout, layout).run(model, scratch, slots[start:stop], labels[start:stop])
        start, known = stop, _with_features(rows, labelled.take(slice(count)))
        if fitted := fit(known):
            fitted.succeed(model, known.take(slice(0)))
            model = fitted
    ModelInputs(model.layout, layout).run(model, scratch, slots[start:], labels[start:])
    return model, rows


def _with_features(source: Rows, rows: Rows) -> Rows:
    """`rows` with what the model gave them in `source`; missing for those that are not there."""
    slots = np.searchsorted(source.number, rows.number).clip(max=source.size - 1)
    features = source.history_features[slots]
    features[source.number[slots] != rows.number] = np.nan
    members = source.member_predictions[slots, : rows.member_predictions.shape[1]]
    return rows._replace(history_features=features, member_predictions=members)
