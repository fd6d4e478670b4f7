"""Settings as typed fields, checked when an object is made."""

import dataclasses
import keyword
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, Literal, Self, dataclass_transform, get_args, get_origin
from typing import get_type_hints as type_hints

import msgspec
from msgspec import Meta

from driftline.core.errors import SettingError, unknown

Count = Annotated[int, Meta(ge=1)]
NonNegativeInt = Annotated[int, Meta(ge=0)]
Positive = Annotated[float, Meta(gt=0)]
NonNegative = Annotated[float, Meta(ge=0)]
Probability = Annotated[float, Meta(gt=0, lt=1)]
Fraction = Annotated[float, Meta(ge=0, le=1)]


def option(default: Any, help: str, *, secret: bool = False) -> Any:
    """A field with the text that `--help` and the settings page show."""
    metadata = {"help": help}
    if isinstance(default, dict):
        return dataclasses.field(default_factory=default.copy, metadata=metadata, repr=not secret)
    return dataclasses.field(default=default, metadata=metadata, repr=not secret)


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(dataclasses.field,))
@dataclasses.dataclass(kw_only=True, eq=False)
class Configured:
    """Annotated class attributes become keyword settings, checked against their types."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        dataclasses.dataclass(kw_only=True, eq=False)(cls)

    def __post_init__(self) -> None:
        for name, hint in setting_types(type(self)).items():
            setattr(self, name, _checked(name, getattr(self, name), hint))

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        """Like calling the class, but a misspelt or missing name gets a helpful error."""
        given = {key + "_" * keyword.iskeyword(key): value for key, value in settings.items()}
        valid = setting_types(cls)
        for name in given:
            if name not in valid:
                raise unknown("setting", name, valid)
        for field in dataclasses.fields(cls):
            required = field.default is field.default_factory is dataclasses.MISSING
            if required and field.name not in given:
                raise SettingError(f"the setting {field.name!r} is required")
        return cls(**given)

    def settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in setting_types(type(self))}


def setting_types(cls: type) -> dict[str, Any]:
    return _setting_types(cls)


@cache
def _setting_types(cls: type) -> dict[str, Any]:
    hints = type_hints(cls, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(cls) if field.init}


def _checked(name: str, value: Any, hint: Any) -> Any:
    if hint is Any:
        return value
    if type(value).__module__ == "numpy":
        value = value.tolist()
    try:
        return msgspec.convert(value, hint)
    except msgspec.ValidationError as error:
        if get_origin(hint) is Literal:
            raise unknown(name, value, map(str, get_args(hint))) from None
        raise SettingError(f"invalid {name}: {error}") from None
