"""The optional groups of packages, and the one message for a missing one."""

from importlib.util import find_spec

from taxopath.errors import TaxopathError

#: Each extra of pyproject.toml, with the modules that it brings.
EXTRAS = {
    "bert": ("torch", "gensim", "transformers"),
    "boosting": ("sklearn", "lightgbm", "xgboost"),
    "embedding": ("huggingface_hub", "onnx", "onnxruntime", "tokenizers"),
    "import": ("ijson",),
    "neural": ("torch", "gensim"),
    "plots": ("jinja2", "matplotlib"),
    "ray": ("ray", "pandas", "pyarrow"),
    "server": ("fastapi", "uvicorn"),
    "sklearn": ("sklearn",),
    "wandb": ("wandb",),
}


def require_extras(purpose: str, *extras: str) -> None:
    """Refuse to go on without the extras. It imports nothing, so it is quick."""
    if missing := [extra for extra in extras if not all(map(find_spec, EXTRAS[extra]))]:
        command = f'pip install ".[{",".join(missing)}]"'
        raise TaxopathError(f"{purpose} needs packages that are not installed. In Taxopath's folder, run: {command}")
