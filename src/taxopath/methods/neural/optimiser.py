"""One step of learning."""

from collections.abc import Mapping

import torch
from torch import Tensor

from taxopath.methods.neural.devices import has_bfloat16
from taxopath.methods.neural.network import Batch, Network, Table
from taxopath.methods.neural.settings import NeuralSettings


class Optimiser:
    """Adam. A large table of terms would make that slow, so with a `table_rate` the table has Adagrad with one sum
    per term, which touches only the terms of the batch. Nothing here waits for a GPU."""

    def __init__(self, network: Network, settings: NeuralSettings, device: torch.device) -> None:
        self.network, self.settings = network, settings
        self.mixed = settings.precision == "mixed" and has_bfloat16(device)
        self._weights = [weight for weight in network.parameters() if weight.requires_grad]
        self._rate = torch.zeros((), device=device)
        self._adam = torch.optim.Adam(
            self._weights, self._rate, weight_decay=settings.weight_decay, fused=True, capturable=device.type == "cuda"
        )
        table = network.embedding
        own_table = isinstance(table, Table) and settings.table_rate and not settings.is_frozen
        self._table = table.weight.data if isinstance(table, Table) and own_table else None
        self._sums = torch.zeros(0 if self._table is None else len(self._table), device=device)

    def set_pace(self, share: float) -> None:
        """Set the rates to a share of the settings'."""
        self._rate.fill_(share * self.settings.rate)

    def step(self, batch: Batch, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Learn from one batch, and return what `Head.loss` gave."""
        batch = self._thinned(batch)
        self._adam.zero_grad()
        vectors = self.network.embedding(batch.values)
        if self._table is not None:
            vectors.requires_grad_()
        with torch.autocast(targets.device.type, torch.bfloat16, self.mixed, cache_enabled=False):
            loss, tally = self.network.head.loss(self.network(batch, vectors), targets)
        loss.backward()
        if self.settings.clip:
            torch.nn.utils.clip_grad_norm_(self._weights, self.settings.clip, foreach=True)
        self._adam.step()
        if self._table is not None:
            self._step_table(self._table, batch.values.flatten(0, 1).long(), vectors.grad.flatten(0, 1) * len(targets))
        return loss.detach(), tally

    def state(self) -> dict[str, Tensor]:
        moments = self._adam.state_dict()["state"]
        return {"sums": self._sums, **{f"{k}.{name}": own[name] for k, own in moments.items() for name in own}}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        moments: dict[int, dict[str, Tensor]] = {}
        for key in state.keys() - {"sums"}:
            place, name = key.split(".")
            moments.setdefault(int(place), {})[name] = state[key]
        self._adam.load_state_dict({**self._adam.state_dict(), "state": moments})
        self._adam.param_groups[0]["lr"] = self._rate  # loading made a copy
        self._sums.copy_(state["sums"])

    def _thinned(self, batch: Batch) -> Batch:
        """Hide random terms, and now and then all fields but one, as users may bring only a title later."""
        values, mask, lengths = batch
        if self.settings.field_dropout and len(lengths) > 1:
            draws, fields = torch.rand(len(mask), 1, device=mask.device), mask.split(lengths, 1)
            lone = (draws / self.settings.field_dropout * len(lengths)).long()  # a field's number, or past them all
            alone = torch.cat([field & (lone == k) for k, field in enumerate(fields)], 1)
            mask = torch.where(alone.any(1, keepdim=True), alone, mask)
        if self.settings.term_dropout and isinstance(self.network.embedding, Table):
            values = values * (torch.rand(values.shape, device=values.device) >= self.settings.term_dropout)
        return Batch(values, mask, lengths)

    def _step_table(self, table: Tensor, ids: Tensor, gradients: Tensor) -> None:
        """`ids` is (tokens, kinds), and `gradients` (tokens, width)."""
        squares = torch.linalg.vector_norm(gradients, dim=1).square() / gradients.shape[1]
        self._sums.index_add_(0, ids.flatten(), squares.repeat_interleave(ids.shape[1]))
        rate = self._rate * (self.settings.table_rate / self.settings.rate)
        scales = -rate * (ids > 0) / (self._sums[ids] + self.settings.damping).sqrt()
        for kind in range(ids.shape[1]):
            table.index_add_(0, ids[:, kind], gradients * scales[:, kind, None])
