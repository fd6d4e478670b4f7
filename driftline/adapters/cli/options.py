"""Command-line options, generated from the fields of the settings groups."""

import dataclasses
import functools
import os
from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any, Literal, get_args, get_origin

import click

from driftline.adapters.settings import FIELDS, Settings, load_settings
from driftline.adapters.settings.text import alternatives, flag, from_text, is_collection
from driftline.core.settings import setting_types

_REGISTRIES = {"model": "models", "detector": "detectors", "policy": "policies"}
_METAVARS = {int: "N", float: "NUMBER", dict: "NAME=VALUE", list: "A,B", tuple: "A,B"}


def with_settings(
    *chosen: type | str, without: Iterable[str] = ()
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Give a command the flags of these groups and single settings, and `--config`.

    The command gets a `Settings` as its first argument, then its own click parameters.
    """
    wanted = [name for part in chosen for name in _names(part)]
    names = [name for name in dict.fromkeys(wanted) if name not in without]

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def configured(config: str | None, **parameters: Any) -> Any:
            typed = {name: parameters.pop(name) for name in names}
            flags = {
                name: value if isinstance(value, bool) else from_text(name, value, _hint(name))
                for name, value in typed.items()
                if value not in (None, ())
            }
            return command(load_settings(names, flags, os.environ, config), **parameters)

        decorated: Callable[..., Any] = click.option(
            "--config",
            envvar="DRIFTLINE_CONFIG",
            metavar="FILE.toml",
            help="Read settings from this file. Flags, then DRIFTLINE_ variables, override it.",
        )(configured)
        for name in reversed(names):
            decorated = _option(name)(decorated)
        return decorated

    return decorate


class _SettingOption(click.Option):
    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        record = super().get_help_record(ctx)
        if record and self.name in _REGISTRIES:
            names = import_module(f"driftline.{_REGISTRIES[self.name]}").names()
            return record[0], f"{record[1]} One of: {', '.join(names)}."
        return record


def _names(part: type | str) -> list[str]:
    return [part] if isinstance(part, str) else list(setting_types(part))


def _hint(name: str) -> Any:
    return setting_types(Settings)[name]


def _option(name: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    field, kinds = FIELDS[name], alternatives(_hint(name))
    text = field.metadata["help"]
    if kinds == [bool]:
        both = f"{flag(name)}/{flag('no_' + name)}"
        text += " [default: on]" * (field.default is True)
        return click.option(both, name, default=None, help=text)
    if get_origin(kinds[0]) is Literal:
        text += f" One of: {', '.join(map(str, get_args(kinds[0])))}."
    if field.default not in (None, dataclasses.MISSING, "", ()):
        text += f" [default: {field.default}]"
    return click.option(
        flag(name),
        name,
        cls=_SettingOption,
        multiple=is_collection(_hint(name)),
        metavar=_metavar(kinds),
        help=text,
    )


def _metavar(kinds: list[Any]) -> str:
    if kinds == [int, str]:
        return "ROWS|DURATION"
    return _METAVARS.get(get_origin(kinds[0]) or kinds[0], "TEXT")
