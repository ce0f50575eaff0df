"""Join a Ray cluster, or start one that stays on this machine, and run work on it."""

import logging
import os
import pickle
import secrets
import signal
import socket
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

from taxopath.errors import TaxopathError

LOCAL = "local"
#: A node that finds a TPU asks Google's metadata service about it.
LOCAL_NODE: dict[str, Any] = {"include_dashboard": False, "num_gpus": 0, "resources": {"TPU": 0}}
_SILENT = {
    # Otherwise Ray opens a socket to 8.8.8.8 to learn the machine's address, and then listens on every interface.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Otherwise Ray reports to its makers, and Ray Data queries a Prometheus server.
    "RAY_USAGE_STATS_ENABLED": "0",
    # Ray's core prints an error about how Ray Data makes its workers, which is harmless.
    "RAY_BACKEND_LOG_LEVEL": "fatal",
}


@contextmanager
def silent() -> Iterator[None]:
    """This process, and those that it starts, contact no address but the cluster's."""
    with patch.dict(os.environ, _SILENT), patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False):
        yield


@contextmanager
def on_loopback() -> Iterator[None]:
    """Nodes started within, given `LOCAL_NODE`, listen on loopback only, and only to holders of a new token."""
    # Ray's own variables can name other hosts, such as a Redis server.
    environment = {name: value for name, value in os.environ.items() if name[:4] != "RAY_" or name == "RAY_TMPDIR"}
    own = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(), "RAY_enable_metrics_collection": "0"}
    with ExitStack() as stack:
        stack.callback(_reread_token)
        stack.enter_context(patch.dict(os.environ, environment | own, clear=True))
        stack.enter_context(silent())
        # Even with the dashboard and statistics off, its process asks three clouds' metadata services where it runs.
        # No option stops that. Should Ray rename the method, `patch` fails, and no cluster starts.
        stack.enter_context(patch("ray._private.node.Node.start_api_server"))
        stack.enter_context(patch("ray._private.node.Node.start_monitor"))  # the autoscaler
        _reread_token()
        yield


def _reread_token() -> None:
    from ray._private.authentication_test_utils import reset_auth_token_state

    reset_auth_token_state()


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """`address` is `local`, `auto` or `HOST:PORT`; or None for the cluster that this process has joined already."""
    is_local = address == LOCAL
    if address not in (None, LOCAL, "auto"):
        _check_address(str(address))
    import ray

    if (address is None) != ray.is_initialized():
        raise TaxopathError("Either give the address of a Ray cluster, or call ray.init() first and give none.")
    if address is None:
        yield
        return
    with on_loopback() if is_local else silent():
        import ray.data

        try:
            _join(address, LOCAL_NODE if is_local else {})
            logging.getLogger("ray.data").setLevel(logging.CRITICAL)
            yield
        finally:
            ray.shutdown()


def _join(address: str, options: dict[str, Any]) -> None:
    import ray

    stderr, on_termination = os.dup(2), signal.getsignal(signal.SIGTERM)
    try:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 2)  # Ray's core announces its log level there
        ray.init(address, log_to_driver=False, logging_level=logging.CRITICAL, **options)
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise TaxopathError(f"The Ray cluster ({address}) cannot be used: {error}") from None
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
        if on_termination is not None and signal.getsignal(signal.SIGTERM) is not on_termination:
            signal.signal(signal.SIGTERM, on_termination)  # Ray puts in a handler of its own


def _check_address(address: str) -> None:
    """Ray itself would go on trying for minutes."""
    try:
        place = urlsplit(f"//{address}")
        if "/" in address or not place.hostname or not place.port:
            raise ValueError
        socket.create_connection((place.hostname, place.port), timeout=5).close()
    except ValueError:
        raise TaxopathError(f'--ray takes local, auto or the head node\'s HOST:PORT, not "{address}".') from None
    except OSError:
        raise TaxopathError(f"No Ray cluster answers at {address}. Check the address, or give local.") from None


def each_result(work: Callable[[Any], Any], items: Sequence[Any]) -> Generator[Any, None, None]:
    """`work` on each item, in any order, by a worker on each processor.

    A worker keeps its copy of `work` between items. If it dies, its item is begun again.
    """
    import ray

    n_workers = max(min(len(items), int(ray.cluster_resources().get("CPU", 0))), 1)
    dataset = ray.data.from_items([{"item": pickle.dumps(item)} for item in items], override_num_blocks=len(items))
    dataset.context.enable_progress_bars = False
    dataset.context.issue_detectors_config.detectors = []  # they ask the dashboard
    results = dataset.map(
        _Worker,
        fn_constructor_args=[work],
        # No item waits behind another while a worker is idle. A pool that may shrink would then never grow again.
        compute=ray.data.ActorPoolStrategy(size=n_workers, max_tasks_in_flight_per_actor=1),
        num_cpus=1,
        runtime_env={"env_vars": {"POLARS_MAX_THREADS": "1"}},
    )
    try:
        for batch in results.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
            yield from map(pickle.loads, batch["result"].to_pylist())
    except ray.exceptions.RayError as error:
        raise TaxopathError(
            f"Ray could not finish the work ({type(error).__name__}). Check that every node has this version of "
            "Taxopath and enough memory."
        ) from None


class _Worker:
    def __init__(self, work: Callable[[Any], Any]) -> None:
        self._work = work

    def __call__(self, row: dict[str, bytes]) -> dict[str, bytes]:
        return {"result": pickle.dumps(self._work(pickle.loads(row["item"])))}
