"""What detectors, models and policies have in common: a name, settings and state."""

import copy
from importlib import import_module
from typing import Any, ClassVar, Generic, Self, TypeVar

from driftline.core.errors import SettingError, StateError, unknown
from driftline.core.settings import Configured
from driftline.core.state import Stateful


class Component(Configured, Stateful):
    name: ClassVar[str]
    library: ClassVar[str] = ""  # a package that it imports later, and that must be able to load

    def __post_init__(self) -> None:
        super().__post_init__()
        self.reset()

    def reset(self) -> None:
        """Create the state of a component that has seen nothing."""

    def fresh(self) -> Self:
        """A new component with the same settings."""
        return type(self)(**copy.deepcopy(self.settings()))


C = TypeVar("C", bound=Component)


class Registry(Generic[C]):
    """The one table of names for a kind of component. A module is imported when chosen."""

    def __init__(self, kind: str, package: str, homes: dict[str, str]) -> None:
        self.kind = kind
        self._package = package
        self._entries: dict[str, str | type[C]] = dict(homes)

    def names(self) -> list[str]:
        return list(self._entries)

    def register(self, component: type[C]) -> type[C]:
        """Make a class of your own available by its `name`, to settings and to `load`."""
        if isinstance(self._entries.get(component.name), str):
            raise SettingError(f"{component.name!r} is the name of a built-in {self.kind}")
        self._entries[component.name] = component
        return component

    def lookup(self, name: str) -> type[C]:
        if name not in self._entries:
            raise unknown(self.kind, name, self._entries)
        entry = self._entries[name]
        if not isinstance(entry, str):
            return entry
        module, attribute = entry.split(":")
        return getattr(import_module(f"{self._package}.{module}"), attribute)

    def create(self, name: str, /, **settings: Any) -> C:
        return self.lookup(name).from_settings(settings)

    def name_of(self, component: C) -> str:
        name = getattr(component, "name", "")
        if name not in self._entries or self.lookup(name) is not type(component):
            raise StateError(
                f"cannot save the {self.kind} {type(component).__name__}: give its class a `name` "
                f"of its own and pass it to {self._package}.register"
            )
        return name
