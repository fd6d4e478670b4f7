"""Every setting of every command, in one validated class. Imports nothing heavy."""

import dataclasses
import difflib
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from driftline.adapters.settings.compare import CompareSettings
from driftline.adapters.settings.detect import DetectSettings
from driftline.adapters.settings.files import BacktestSettings, FileSettings
from driftline.adapters.settings.kafka import KafkaSettings
from driftline.adapters.settings.serve import ServeSettings
from driftline.adapters.settings.text import flag, from_text, variable
from driftline.core.errors import SettingError, unknown
from driftline.core.options import Options
from driftline.core.settings import setting_types

if TYPE_CHECKING:
    from driftline.pipeline.stealthy import Stealthy


class Settings(
    KafkaSettings,
    ServeSettings,
    CompareSettings,
    DetectSettings,
    BacktestSettings,
    FileSettings,
    Options,
):
    """The groups share one namespace: `label_delay`, `--label-delay`, `DRIFTLINE_LABEL_DELAY`."""

    given: frozenset[str] = dataclasses.field(default=frozenset(), init=False, repr=False)

    def of(self, group: type) -> dict[str, Any]:
        """The values of one group."""
        return {name: getattr(self, name) for name in setting_types(group)}

    def given_of(self, group: type) -> dict[str, Any]:
        """The values of one group that came from a flag, a variable or the file."""
        return {name: value for name, value in self.of(group).items() if name in self.given}

    def require(self, name: str) -> Any:
        if getattr(self, name) in (None, ""):
            raise SettingError(f"{flag(name)} is required")
        return getattr(self, name)

    def stealthy(self, **overrides: Any) -> "Stealthy":
        from driftline.pipeline.stealthy import Stealthy

        return Stealthy(**self.of(Options) | overrides)


FIELDS = {field.name: field for field in dataclasses.fields(Settings) if field.init}


def load_settings(
    names: Collection[str],
    flags: Mapping[str, Any],
    environment: Mapping[str, str],
    config: str | None = None,
) -> Settings:
    """The settings of a command that takes `names`; all others keep their defaults."""
    values: dict[str, Any] = {}
    for layer in (_from_file(config) if config else {}, _from_variables(names, environment), flags):
        for name in layer.keys() & names:
            merges = isinstance(values.get(name), dict) and isinstance(layer[name], dict)
            values[name] = values[name] | layer[name] if merges else layer[name]
    settings = Settings.from_settings(values)
    settings.given = frozenset(values)
    return settings


def _from_file(path: str) -> dict[str, Any]:
    try:
        table = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise SettingError(f"{path} is not valid TOML: {error}") from None
    values = {key.replace("-", "_"): value for key, value in table.items()}
    for name in values:
        if name not in FIELDS:
            raise SettingError(f"{path}: {unknown('setting', name, FIELDS)}")
    return values


def _from_variables(names: Collection[str], environment: Mapping[str, str]) -> dict[str, Any]:
    _refuse_misspelt_variables(environment)
    hints = setting_types(Settings)
    return {
        name: from_text(variable(name), environment[variable(name)], hints[name])
        for name in names
        if environment.get(variable(name))
    }


def _refuse_misspelt_variables(environment: Mapping[str, str]) -> None:
    # Only near misses: Kubernetes, for one, makes up variables that start with a service's name.
    valid = [name.upper() for name in (*FIELDS, "config")]
    for key in environment:
        name = key.removeprefix(variable(""))
        if name != key and name not in valid and difflib.get_close_matches(name, valid, 1, 0.8):
            raise unknown("variable", key, map(variable, valid))
