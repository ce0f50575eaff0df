"""A method with its settings and seed, and how users' settings are dealt out among several methods."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from itertools import product
from math import prod
from typing import Any

from taxopath.errors import TaxopathError, listed
from taxopath.methods import method_class

MAX_GRID = 10_000


@dataclass(frozen=True)
class Trial:
    """Trials that would train the same model are equal."""

    method: str
    #: The settings that were given and that change something, in the order of their names.
    changes: tuple[tuple[str, Any], ...]
    seed: int
    settings: Any = field(compare=False, repr=False)

    @classmethod
    def of(cls, method: str, given: Mapping[str, Any], seed: int) -> "Trial":
        kind = method_class(method).settings_class
        try:
            settings = kind.parse(given)
        except TaxopathError as error:
            raise TaxopathError(f"{method}: {error}") from None
        plain, preset = kind(), kind.parse({name: given[name] for name in given.keys() & {"preset"}})
        values = ((name, getattr(settings, name)) for name in sorted(given))
        changes = [
            (name, value) for name, value in values if value != getattr(plain if name == "preset" else preset, name)
        ]
        return cls(method, tuple(changes), seed, settings)

    @classmethod
    def budgeted(cls, method: str, minutes: float, given: Mapping[str, Any], seed: int) -> "Trial":
        """With a time budget, if the method takes one and none is given."""
        return cls.of(method, {"minutes": minutes, **given} if "minutes" in _names(method) else given, seed)

    def __str__(self) -> str:
        return " ".join([self.method, *(f"{name}={value}" for name, value in self.changes)])


def _names(method: str) -> list[str]:
    return [entry.name for entry in fields(method_class(method).settings_class)]


def deal_settings(methods: Iterable[str], settings: Mapping[str, Any] | None) -> dict[str, dict[str, Any]]:
    """Each method's own settings. `KEY` goes to every method that has it, and `METHOD.KEY`, which wins, to one."""
    known = {method: _names(method) for method in methods}
    dealt: dict[str, dict[str, Any]] = {method: {} for method in known}
    for key, value in sorted((settings or {}).items(), key=lambda item: "." in item[0]):
        owner, _, name = key.rpartition(".")
        if owner and owner not in known:
            raise TaxopathError(f'The setting "{key}" is for a method that is not run. These are: {listed(known, 30)}.')
        owners = [owner] if owner else list(known)
        takers = [method for method in owners if name in known[method]]
        if not takers:
            names = listed(dict.fromkeys(name for method in owners for name in known[method]), 60) or "none"
            raise TaxopathError(f'There is no setting "{name}" in {listed(owners)}. The settings are: {names}.')
        for method in takers:
            dealt[method][name] = value
    return dealt


def grid(settings: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Every combination of the values of those settings that are lists."""
    values = [value if isinstance(value, list | tuple | range) else [value] for value in settings.values()]
    if not 1 <= (size := prod(map(len, values))) <= MAX_GRID:
        raise TaxopathError(f"The grid has {size:,} points for one method. Give from 1 to {MAX_GRID:,}.")
    return [dict(zip(settings, point, strict=True)) for point in product(*values)]
