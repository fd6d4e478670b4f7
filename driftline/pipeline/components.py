"""The model, detector and policy that a user's options or a saved state name."""

from typing import Any, NamedTuple

from driftline import detectors, models, policies
from driftline.core.component import C, Registry
from driftline.core.errors import SettingError
from driftline.core.libraries import require_library
from driftline.core.limits import MAX_WINDOW
from driftline.core.rows import Layout
from driftline.core.state import State
from driftline.detectors import Detector
from driftline.models import Model
from driftline.pipeline.options import Options
from driftline.policies import Policy


class Components(NamedTuple):
    model: Model
    detector: Detector
    policy: Policy


def assemble(options: Options) -> Components:
    model = options.model
    if not isinstance(model, str | Model):
        from driftline.models.estimators import wrap

        model = wrap(model)
    policy_settings = _given(options, "period", "window") | options.policy_settings
    model = _chosen(models.registry, Model, model, options.model_settings)
    parts = Components(
        model if isinstance(options.model, str) else model.fresh(),
        chosen_detector(options),
        _chosen(policies.registry, Policy, options.policy, policy_settings),
    )
    _refuse_conflicts(options, parts)
    return parts


def chosen_detector(options: Options) -> Detector:
    settings = _given(options, "false_alarm_every") | options.detector_settings
    return _chosen(detectors.registry, Detector, options.detector, settings)


def model_state(model: Model) -> State:
    fitted = {"layout": model.layout.shape, "seed": model.seed, "trees": model.fitted_trees()}
    return models.registry.describe(model) | fitted


def restored_model(state: State) -> Model:
    names, kinds, classes = state["layout"]
    model = models.create(state["name"], **state["settings"])
    model.start(Layout(tuple(names), tuple(kinds), classes), state["seed"])
    if state["trees"] is not None:
        model.set_fitted_trees(state["trees"])
    model.restore(state["state"])
    return model


def restored_policy(state: State) -> Policy:
    policy = policies.create(state["name"], **state["settings"])
    policy.restore(state["state"])
    return policy


def _given(options: Options, *names: str) -> dict[str, Any]:
    return {name: getattr(options, name) for name in names if getattr(options, name) is not None}


def _chosen(registry: Registry[C], base: type[C], choice: Any, settings: dict[str, Any]) -> C:
    component = registry.lookup(choice) if isinstance(choice, str) else choice
    if library := getattr(component, "library", ""):
        require_library(library)
    if isinstance(choice, str):
        try:
            return component.from_settings(settings)
        except SettingError as error:
            raise SettingError(f"{registry.kind} {choice}: {error}") from None
    if not isinstance(choice, base):
        raise SettingError(f"the {registry.kind} must be a name or a {base.__name__}: {choice!r}")
    if settings:
        raise SettingError(f"the {registry.kind} is an object, so set {', '.join(settings)} on it")
    return choice


def _refuse_conflicts(options: Options, parts: Components) -> None:
    model, _, policy = parts
    if options.task != "auto" and options.task not in model.tasks:
        raise SettingError(f"this model cannot {options.task}; it can only {model.tasks[0]}")
    has_time = options.time is not None or "time" in options.columns.values()
    for name, span in (("period", policy.period_span), ("window", policy.window_span)):
        if span and span.timed and not has_time:
            raise SettingError(f"{name} is a duration, so name the column that holds the time")
    if not policy.window_span.timed and policy.window_span.amount > MAX_WINDOW:
        raise SettingError(f"window is above the limit of {MAX_WINDOW:,} rows")
    if options.task == "regress" and options.class_balance == "buffer":
        raise SettingError("class_balance needs classes, but task is regress")
    if options.threshold is not None and options.metric != "accuracy":
        raise SettingError("give either a threshold or a metric to tune it for, not both")
