"""A callable for users' own pipelines."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from typing import Any

import polars as pl

from taxopath.classifier import Classifier
from taxopath.errors import TaxopathError, listed
from taxopath.formats.columns import KEPT
from taxopath.formats.writers import with_kept
from taxopath.runtime.faults import fault


class BatchClassifier:
    """For Ray Data's `map_batches`: loads a model once, and adds the answers to each batch.

    A batch is an Arrow or pandas table, or a dict of arrays. The result is an Arrow table with the answers from
    `predicted` on, and then the batch's own columns, or those in `keep`. `options` are those of `Classifier.classify`.
    """

    def __init__(
        self,
        model: str | PathLike[str] | None = None,
        *,
        keep: Sequence[str] | None = None,
        fields: Sequence[str] | None = None,
        n_jobs: int | None = 1,
        **options: Any,
    ) -> None:
        self._model = Classifier.load(model, n_jobs=n_jobs).set_params(fields=fields)
        self._keep, self._options = [keep] if isinstance(keep, str) else keep, options

    def __call__(self, batch: Any) -> Any:
        import pyarrow as pa

        with without_text():
            if isinstance(batch, Mapping):
                batch = {name: pa.array(values, from_pandas=True) for name, values in batch.items()}
            documents = pl.DataFrame(pa.table(batch))
            keep = documents.columns if self._keep is None else self._keep
            if missing := [name for name in keep if name not in documents]:
                raise TaxopathError(
                    f'There is no column "{missing[0]}" to keep. A batch has {listed(documents.columns)}.'
                )
            answers = self._model.classify(documents, **self._options).drop("id", "title")
            return with_kept(answers, pl.DataFrame({KEPT + name: documents[name] for name in keep})).to_arrow()


@contextmanager
def without_text() -> Iterator[None]:
    """Ray logs an error with its message, and a library's own message may quote a document."""
    try:
        yield
    except TaxopathError:
        raise
    except MemoryError:
        raise TaxopathError("A worker has not enough memory. Give it more, or run fewer on each node.") from None
    except (Exception, pl.exceptions.PanicException) as error:
        raise TaxopathError(f"Taxopath has a fault: {fault(error)}. Please report it.") from None
