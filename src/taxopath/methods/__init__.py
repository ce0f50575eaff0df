"""The table of methods. Each is imported on first use, so that its extra is needed only then."""

from importlib import import_module
from typing import TYPE_CHECKING

from taxopath.errors import TaxopathError, listed

if TYPE_CHECKING:
    from taxopath.methods.base import Method

METHODS = {
    "linear": "taxopath.methods.linear:Linear",
}


def method_class(name: str) -> "type[Method]":
    if name not in METHODS:
        raise TaxopathError(f'There is no method "{name}". The methods are: {listed(METHODS, len(METHODS))}.')
    module, _, attribute = METHODS[name].partition(":")
    return getattr(import_module(module), attribute)
