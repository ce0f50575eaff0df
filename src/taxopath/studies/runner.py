"""Train and measure many models in turn. Each is logged at once, and one that fails does not stop the others."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

from taxopath.errors import TaxopathError, counted
from taxopath.methods.base import Run
from taxopath.methods.checkpoints import clear_checkpoints, digest
from taxopath.model import Model
from taxopath.runtime.faults import fault
from taxopath.runtime.progress import tracking
from taxopath.studies.log import Record, RunLog
from taxopath.studies.splits import Split
from taxopath.studies.trials import Trial
from taxopath.training import train

logger = logging.getLogger(__name__)


class Probe(NamedTuple):
    """What is measured of a model before it is dropped. `measure` takes the model, its split and the threads."""

    name: str
    measure: Callable[[Model, Split, int], Record]


class Job(NamedTuple):
    trial: Trial
    split: Split
    probe: Probe

    @property
    def key(self) -> str:
        return digest(self.split.key, self.trial, self.probe.name)


class Results(NamedTuple):
    records: dict[Job, Record]
    #: Why each of the other jobs failed.
    failures: dict[Job, str]

    def summary(self) -> dict[str, Any]:
        failed = [{"run": str(job.trial), "error": error} for job, error in self.failures.items()]
        return {"finished": len(self.records), "failed": failed}


@dataclass(frozen=True)
class Runner:
    folder: Path | None
    threads: int
    progress: Callable[[float], None] | None = None
    status: Callable[[str], None] | None = None
    #: If false, it only gives what the log holds.
    train: bool = True

    def run(self, jobs: Iterable[Job], on_finish: Callable[[Record], None] = lambda record: None) -> Results:
        log, jobs = RunLog(self.folder) if self.folder else None, list(dict.fromkeys(jobs))
        results = Results({job: record for job in jobs if log and (record := log.get(job.key))}, {})
        if log and results.records:
            logger.info("%s already holds %d of the %s.", log.file, len(results.records), counted(len(jobs), "run"))
        pending = [job for job in jobs if job not in results.records]
        if not (pending and self.train):
            return results
        logger.info(_estimate(pending))
        checkpoints = log.checkpoints if log else None
        with tracking(self.progress) as advance, _without_repeats(logging.getLogger(train.__module__)):
            run = Run(threads=self.threads, advance=advance, checkpoints=checkpoints).part(1 / len(pending))
            for number, job in enumerate(pending, 1):
                place = f"{number}/{len(pending)}"
                try:
                    record = self._attempt(job, run, place)
                except Exception as error:
                    results.failures[job] = str(error) if isinstance(error, TaxopathError) else f"{fault(error)}."
                    logger.warning("%s %s failed: %s", place, job.trial, results.failures[job])
                    continue
                results.records[job] = record
                if log:
                    log.add(job.key, record)
                    clear_checkpoints(log.checkpoints, "training")
                on_finish(record)
        if checkpoints and not results.failures:
            clear_checkpoints(checkpoints)
        return results

    def _attempt(self, job: Job, run: Run, place: str) -> Record:
        trial, split, probe = job

        def status(words: str) -> None:
            if self.status:
                self.status(f"{place} {trial.method} {words}")

        status("")
        start, run = perf_counter(), replace(run, seed=trial.seed, status=status, valid=split.valid)
        model = train(split.taxonomy, split.train, trial.method, trial.settings, run)
        seconds = perf_counter() - start
        measured = probe.measure(model, split, self.threads)
        logger.info(
            "%s %s: trained in %.1f s, measured in %.1f s.", place, trial, seconds, perf_counter() - start - seconds
        )
        facts = {
            "method": trial.method,
            "settings": asdict(trial.settings),
            "seed": trial.seed,
            "data": split.key,
            "rows": split.sizes,
            "training_seconds": round(seconds, 3),
            "training": model.facts.get("training"),
            "validation": model.facts["validation"],
        }
        return Record(facts | measured.facts, measured.arrays)


def _estimate(jobs: list[Job]) -> str:
    budgets = [minutes for job in jobs if (minutes := getattr(job.trial.settings, "minutes", 0))]
    words = f"{counted(len(jobs), 'run')} to do."
    if budgets:
        others = f", as well as {counted(len(jobs) - len(budgets), 'run')} with no budget"
        words += f" Their training steps take at most {sum(budgets):,.2f} minutes; word vectors and scoring come on top"
        words += f"{others if len(budgets) < len(jobs) else ''}."
    return words


@contextmanager
def _without_repeats(source: logging.Logger) -> Iterator[None]:
    """Every training on the same rows would give the same warnings about them."""
    said: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        n_before = len(said)
        said.add(record.msg)
        return len(said) > n_before

    source.addFilter(is_new)
    try:
        yield
    finally:
        source.removeFilter(is_new)
