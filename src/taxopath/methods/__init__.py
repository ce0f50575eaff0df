"""The table of methods. Each is imported on first use, so that its extra is needed only then."""

from importlib import import_module
from typing import TYPE_CHECKING

from taxopath.errors import TaxopathError, listed
from taxopath.extras import require_extras

if TYPE_CHECKING:
    from taxopath.methods.base import Method

#: Each method's class, as `module:name` within this package, and then the extras that it needs.
METHODS: dict[str, tuple[str, ...]] = {
    "linear": ("linear:Linear",),
}


def method_class(name: str) -> "type[Method]":
    if name not in METHODS:
        raise TaxopathError(f'There is no method "{name}". The methods are: {listed(METHODS, len(METHODS))}.')
    home, *extras = METHODS[name]
    require_extras(f'The method "{name}"', *extras)
    module, _, attribute = home.partition(":")
    return getattr(import_module(f"{__name__}.{module}"), attribute)
