"""Where networks run: on a GPU if there is one, in bfloat16 where that is fast, and on how many threads."""

import math
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from taxopath.errors import TaxopathError
from taxopath.methods.base import require

_CUDNN = threading.Lock()


def best_device() -> torch.device:
    return torch.device("cuda", torch.cuda.current_device()) if torch.cuda.is_available() else torch.device("cpu")


def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"


@contextmanager
def running_on(threads: int) -> Iterator[None]:
    """Limit PyTorch's threads in this thread, and explain a full GPU."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield
    except torch.OutOfMemoryError:
        raise TaxopathError(
            "The GPU has too little free memory. Lower the setting batch, or set CUDA_VISIBLE_DEVICES= to use the CPU."
        ) from None
    finally:
        torch.set_num_threads(before)


@contextmanager
def with_gradients(device: torch.device) -> Iterator[None]:
    """cuDNN's recurrent layers have no gradient outside training. All threads share its switch, so they take turns."""
    with torch.enable_grad():
        if device.type != "cuda":
            yield
            return
        with _CUDNN, torch.backends.cudnn.flags(enabled=False):
            yield


class Allowance(TorchFunctionMode):
    """Refuses new tensors in this thread before they pass `n_values` in all."""

    def __init__(self, n_values: int) -> None:
        super().__init__()
        self._left = n_values

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (torch.empty, torch.zeros, torch.ones, torch.randn, torch.arange) and args:
            self._left -= math.prod(args[0] if isinstance(args[0], tuple | list) else args)
            require(self._left >= 0)
        return func(*args, **(kwargs or {}))


class Replayed:
    """Runs `step(indices, shape)` on a GPU as a recorded graph, one for each shape.

    These networks' kernels are so short that launching them one by one takes longer than running them. Recording
    also fails if a step waits for the host.
    """

    def __init__(self, step: Callable[[Tensor, Hashable], None]) -> None:
        self._step, self._stream, self._pool = step, torch.cuda.Stream(), torch.cuda.graph_pool_handle()
        self._graphs: dict[Hashable, tuple[torch.cuda.CUDAGraph, Tensor] | None] = {}

    def __call__(self, indices: Tensor, shape: Hashable) -> None:
        if shape not in self._graphs:  # the first run sets up what a recording must not
            self._graphs[shape] = None
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                self._step(indices, shape)
            torch.cuda.current_stream().wait_stream(self._stream)
            return
        if (recorded := self._graphs[shape]) is None:
            recorded = self._graphs[shape] = torch.cuda.CUDAGraph(), indices.clone()
            with torch.cuda.graph(recorded[0], self._pool, self._stream, capture_error_mode="thread_local"):
                self._step(recorded[1], shape)
        recorded[1].copy_(indices)
        recorded[0].replay()
