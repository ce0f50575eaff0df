"""The one trainer of every network: its schedule, checks, stopping and checkpoints."""

import logging
import math
from dataclasses import asdict, dataclass, field
from time import perf_counter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from taxopath.errors import TaxopathError
from taxopath.methods.base import Run
from taxopath.methods.checkpoints import Checkpoint
from taxopath.methods.neural.batches import Lessons
from taxopath.methods.neural.devices import Replayed, device_name
from taxopath.methods.neural.network import Network
from taxopath.methods.neural.optimiser import Optimiser
from taxopath.methods.neural.settings import NeuralSettings

logger = logging.getLogger(__name__)
#: The network is checked once an epoch, within these numbers of steps.
_CHECK_STEPS = (20, 250)
#: The loss is read, which waits for a GPU, once in this many steps.
_GLANCE_STEPS = 10
#: A loss this many times the first one has diverged.
_DIVERGED = 10
CHECKPOINT_SECONDS = 30


@dataclass
class History:
    """How far training has come."""

    steps: int = 0
    seconds: float = 0
    stopped: str = ""
    first_loss: float = 0
    best_step: int = 0
    #: The best validation accuracy so far, and minus its loss to settle ties.
    best: list[float] = field(default_factory=list)
    curves: list[dict[str, Any]] = field(default_factory=list)


class Trainer:
    def __init__(self, network: Network, lessons: Lessons, valid: Lessons, settings: NeuralSettings, run: Run) -> None:
        self.network, self.lessons, self.valid, self.settings, self.run = network, lessons, valid, settings, run
        self.device = lessons.corpus.device
        self.optimiser, self.history = Optimiser(network, settings, self.device), History()
        self.epoch_steps = -(-len(lessons) // settings.batch)
        self.last_step = self.epoch_steps * settings.epochs
        self._best_weights: dict[str, Tensor] = {}
        self._loss, self._tally = torch.zeros((), device=self.device), torch.zeros(0)
        self._plan: tuple[int, Tensor, list[tuple[int, ...]]] | None = None
        self._reported = 0.0

    def train(self, checkpoint: Checkpoint) -> dict[str, Any]:
        """Leave the network at its best check, and report on the run."""
        self._resume(checkpoint)
        history, saved = self.history, perf_counter()
        step = Replayed(self._step) if self.device.type == "cuda" else self._step  # type: ignore[arg-type]
        while not history.stopped:
            self._run_to_check(step)
            if not history.stopped and perf_counter() - saved >= CHECKPOINT_SECONDS:
                self._save(checkpoint)
                saved = perf_counter()
        if history.stopped == "diverged":
            problem = f"Training diverged at step {history.steps:,}"
            if not self._best_weights:
                raise TaxopathError(f"{problem}, before it had learned anything. Lower the setting rate.")
            kept = f"The model is the best checkpoint, from step {history.best_step:,}"
            logger.warning("%s, and was stopped. %s. A lower rate may give a better one.", problem, kept)
        self.network.load_state_dict(self._best_weights)
        self.network.eval().zero_grad()
        return {
            "device": device_name(self.device),
            "steps": history.steps,
            "epochs": round(history.steps / self.epoch_steps, 2),
            "seconds": round(history.seconds, 1),
            "stopped": history.stopped,
            "best_step": history.best_step,
            "curves": history.curves,
        }

    def _run_to_check(self, step: Any) -> None:
        """Randomness starts afresh from the seed at each check, so a resumed run equals an unbroken one."""
        history, start = self.history, perf_counter() - self.history.seconds
        torch.manual_seed(self.run.seed + (history.steps + 1 << 32))
        self.network.train()
        self._tally.zero_()
        for _ in range(np.clip(self.epoch_steps, *_CHECK_STEPS)):
            self.optimiser.set_pace(self._pace())
            step(*self._next_batch())
            history.steps += 1
            if history.steps == 1 or history.steps % _GLANCE_STEPS == 0:
                self._glance()
            history.seconds = perf_counter() - start
            if self._done() >= 1:
                history.stopped = history.stopped or ("finished" if history.steps == self.last_step else "budget")
            if history.stopped:
                break
        self._glance()
        if history.stopped != "diverged":
            self._check()
        history.seconds = perf_counter() - start

    def _next_batch(self) -> tuple[Tensor, tuple[int, ...]]:
        epoch, place = divmod(self.history.steps, self.epoch_steps)
        if self._plan is None or self._plan[0] != epoch:
            self._plan = epoch, *self.lessons.epoch(self.settings.batch, np.random.default_rng([self.run.seed, epoch]))
        return self._plan[1][place], self._plan[2][place]

    def _step(self, lessons: Tensor, lengths: tuple[int, ...]) -> None:
        loss, tally = self.optimiser.step(self.lessons.batch(lessons, lengths), self.lessons.targets(lessons))
        if not len(self._tally):
            self._tally = torch.zeros_like(tally)
            self._loss.copy_(loss)
        self._tally += tally
        self._loss.lerp_(loss, 0.1)

    def _pace(self) -> float:
        """The share of the full rate. It warms up, may decay to the last step, and cools down in the second half of
        a time budget. So a run that needs less than half of its budget does not depend on the clock."""
        steps, settings = self.history.steps, self.settings
        decay = 1 - steps / self.last_step if settings.decay else 1
        return min((steps + 1) / max(settings.warmup, 1), 1) * min(decay, max(2 * (1 - self._time_used()), 0))

    def _time_used(self) -> float:
        return self.history.seconds / (60 * self.settings.minutes) if self.settings.minutes else 0

    def _done(self) -> float:
        return min(max(self.history.steps / self.last_step, self._time_used()), 1)

    def _glance(self) -> None:
        history, loss = self.history, self._loss.item()
        history.first_loss = history.first_loss or loss
        if not loss <= _DIVERGED * (history.first_loss + 1):  # also true of NaN
            history.stopped = "diverged"
        self.run.status(f"epoch {history.steps / self.epoch_steps:.1f}, loss {loss:.3f}")
        self.run.advance(self._done() - self._reported)
        self._reported = self._done()

    def _check(self) -> None:
        """Add to the curves, and keep the weights if they are the best. With no validation rows, the latest are."""
        history, weights = self.history, self.network.state_dict()
        point = {"step": history.steps, "epoch": round(history.steps / self.epoch_steps, 2), **_means(self._tally)}
        merit = [float(history.steps)]
        if len(self.valid):
            tally = self._validate()
            point |= {f"valid_{name}": values for name, values in _means(tally).items()}
            loss, hits, cases = tally.sum(1).tolist()
            merit = [hits / cases, -loss]
        if not all(map(math.isfinite, [*merit, *(weight.sum().item() for weight in weights.values())])):
            history.stopped = "diverged"
            return
        history.curves.append({**point, "seconds": round(history.seconds, 2)})
        if merit > history.best:
            history.best, history.best_step = merit, history.steps
            self._best_weights = {name: weight.clone() for name, weight in weights.items()}
        waited = history.steps - max(history.best_step, self.settings.warmup)
        if self.settings.patience and waited >= self.settings.patience * self.epoch_steps:
            history.stopped = history.stopped or "early"

    @torch.no_grad()
    def _validate(self) -> Tensor:
        network, tally = self.network.eval(), torch.zeros_like(self._tally)
        tokens = self.settings.batch * int(self.lessons.corpus.sizes.sum(axis=1).mean())
        with torch.autocast(self.device.type, torch.bfloat16, self.optimiser.mixed):
            for places, batch in self.valid.corpus.by_length(self.valid.rows, 2 * tokens):
                targets = self.valid.targets(torch.from_numpy(places).to(self.device))
                tally += network.head.loss(network(batch), targets)[1]
        return tally

    def _save(self, checkpoint: Checkpoint) -> None:
        parts = {"now": self.network.state_dict(), "optimiser": self.optimiser.state()}
        if self.history.best_step != self.history.steps:
            parts["best"] = self._best_weights
        arrays = {f"{part}/{name}": own[name].numpy(force=True) for part, own in parts.items() for name in own}
        checkpoint.save(arrays, asdict(self.history))

    def _resume(self, checkpoint: Checkpoint) -> None:
        if not (saved := checkpoint.load()):
            return
        parts: dict[str, dict[str, Tensor]] = {"optimiser": {}}
        for key, array in saved[0].items():
            part, name = key.split("/")
            parts.setdefault(part, {})[name] = torch.tensor(array, device=self.device)
        self.network.load_state_dict(parts["now"])
        self.optimiser.restore(parts["optimiser"])
        self._best_weights, self.history = parts.get("best", parts["now"]), History(**saved[1])
        logger.info("Resuming from the checkpoint at step %s.", f"{self.history.steps:,}")


def _means(tally: Tensor) -> dict[str, list[float | None]]:
    losses, hits, cases = tally.tolist()
    return {
        name: [round(total / n, 4) if n else None for total, n in zip(totals, cases, strict=True)]
        for name, totals in (("loss", losses), ("accuracy", hits))
    }
