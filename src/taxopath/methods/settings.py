"""How a method declares its settings, and how users' values are checked."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Self

from taxopath.errors import TaxopathError, listed

_TRUTHS = {"yes": True, "no": False, "true": True, "false": False, "on": True, "off": False, "1": True, "0": False}


def setting(default: float, least: float, most: float) -> Any:
    """A number within a range. It is whole if the default is."""
    kind = type(default)

    def read(value: str) -> float | None:
        return number if least <= (number := kind(value)) <= most else None

    takes = f"{'a whole number' if kind is int else 'a number'} from {least} to {most}"
    return field(default=default, metadata={"read": read, "takes": takes})


def choice(default: str, *others: str) -> Any:
    """One of a few words."""
    words = {word: word for word in (default, *others)}
    takes = f"one of {', '.join(words)}"
    return field(default=default, metadata={"read": lambda value: words.get(value.strip().lower()), "takes": takes})


def switch(default: bool) -> Any:
    return field(
        default=default, metadata={"read": lambda value: _TRUTHS.get(value.strip().lower()), "takes": "yes or no"}
    )


def free_text(default: str) -> Any:
    """Any text, such as a name or a path. Its spaces count."""
    return field(default=default, metadata={"read": str, "takes": "text"})


@dataclass(frozen=True)
class Settings:
    """A method's settings: a dataclass whose defaults suit any data. A saved model holds the value of every one."""

    #: What each value of the setting `preset` changes, "default" included. Values given beside it come first.
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """Check values from a caller, or text from the command line."""
        if not isinstance(given, Mapping):
            raise TaxopathError('Give the settings as a dict, as in {"epochs": 10}.')
        known = {entry.name: entry.metadata for entry in fields(cls)}
        values = {}
        for name, value in given.items():
            if name not in known:
                others = listed(known, len(known)) or "none"
                raise TaxopathError(f'The method has no setting "{name}". It has {others}.')
            try:
                values[name] = known[name]["read"](str(value))
            except ValueError:
                values[name] = None
            if values[name] is None:
                raise TaxopathError(f'The setting "{name}" takes {known[name]["takes"]}, not "{value}".')
        return cls(**{**cls.presets.get(values.get("preset", "default"), {}), **values})
