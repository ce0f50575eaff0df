"""The table of methods. Each is imported on first use, so that its extra is needed only then."""

from importlib import import_module
from typing import TYPE_CHECKING

from taxopath.errors import TaxopathError, listed
from taxopath.runtime.extras import require_extras

if TYPE_CHECKING:
    from taxopath.methods.base import Method

#: Each method's class, as `module:name` within this package, and then the extras that it needs.
METHODS: dict[str, tuple[str, ...]] = {
    "linear": ("linear:Linear",),
    "embedding": ("embedding:Embedding", "embedding"),
    "best": ("best:Best", "embedding"),
    # The proposal paper's model, variants and baselines.
    "hmt": ("neural:Hmt", "neural"),
    "hmt-flat": ("neural:HmtFlat", "neural"),
    "hmt-concat": ("neural:HmtConcat", "neural"),
    "hmcn-f": ("neural:HmcnF", "neural"),
    "hmcn-r": ("neural:HmcnR", "neural"),
    "harnn": ("neural:Harnn", "neural"),
    "hmcn-f-t": ("neural:HmcnFT", "neural"),
    "hmcn-r-t": ("neural:HmcnRT", "neural"),
    "harnn-t": ("neural:HarnnT", "neural"),
    # The title paper's models.
    "gaussian-nb": ("classical:GaussianNb", "sklearn"),
    "complement-nb": ("classical:ComplementNb", "sklearn"),
    "extra-tree": ("classical:ExtraTree", "sklearn"),
    "random-forest": ("classical:RandomForest", "sklearn"),
    "knn": ("classical:Knn", "sklearn"),
    "adaboost": ("classical:AdaBoost", "sklearn"),
    "lightgbm": ("classical:LightGbm", "boosting"),
    "xgboost": ("classical:XgBoost", "boosting"),
    "rnn": ("neural:Rnn", "neural"),
    "lstm": ("neural:Lstm", "neural"),
    "gru": ("neural:Gru", "neural"),
    "bert": ("neural:Bert", "bert"),
    "electra": ("neural:Electra", "bert"),
}


def method_class(name: str) -> "type[Method]":
    if name not in METHODS:
        raise TaxopathError(f'There is no method "{name}". The methods are: {listed(METHODS, len(METHODS))}.')
    home, *extras = METHODS[name]
    require_extras(f'The method "{name}"', *extras)
    module, _, attribute = home.partition(":")
    return getattr(import_module(f"{__name__}.{module}"), attribute)
