"""Time the REST service on loopback against the library: one document, a batch, and 32 clients at once.

Usage: python benchmarks/serving.py FOLDER [MODEL], a folder as for run.py. Without a model, it trains one.
"""

import json
import re
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import numpy as np
import polars as pl

from taxopath import Classifier

BATCH, CLIENTS, REQUESTS_EACH = 2000, 32, 50


def times(work: Callable[[Any], Any], items: Iterable[Any]) -> np.ndarray:
    taken = []
    for item in items:
        start = perf_counter()
        work(item)
        taken.append(perf_counter() - start)
    return np.array(taken)


def body(documents: list[dict[str, Any]], **options: Any) -> bytes:
    return json.dumps({"documents": documents, **options}, ensure_ascii=False).encode()


def post(connection: HTTPConnection, content: bytes) -> bytes:
    connection.request("POST", "/v1/classify", content, {"Content-Type": "application/json"})
    return connection.getresponse().read()


@contextmanager
def served(saved: Path, scratch: Path) -> Iterator[int]:
    """The port of a server for this model."""
    command = [sys.executable, "-m", "taxopath", "serve", "-m", saved.absolute(), "--port", "0"]
    with subprocess.Popen(command, cwd=scratch, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(found for line in server.stderr if (found := re.search(r"http://\S+:(\d+)", line)))
            yield int(address[1])
        finally:
            server.terminate()


def measure(model: Classifier, documents: list[dict[str, Any]], port: int) -> None:
    singles = [body([document]) for document in documents]
    batch, frame = body(documents), pl.DataFrame(documents)  # the library is at its fastest with a frame
    expected = model.classify(frame)["predicted"].to_list()
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        alone = times(lambda content: post(connection, content), singles[:500]) * 1000
        called = times(lambda document: model.classify([document]), documents[:500]) * 1000
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        assert [answer["predicted"] for answer in json.loads(post(connection, batch))["answers"]] == expected
        ways = [
            lambda: post(connection, batch),
            lambda: json.loads(post(connection, body(documents))),
            lambda: model.classify(frame),
        ]
        rates = len(documents) / np.median([times(lambda way: way(), ways) for _ in range(11)], axis=0)

    def client(number: int) -> tuple[np.ndarray, int]:
        rows, replies = (number * REQUESTS_EACH + np.arange(REQUESTS_EACH)) % len(documents), []
        with closing(HTTPConnection("127.0.0.1", port)) as own:
            taken = times(lambda row: replies.append(post(own, singles[row])), rows)
        given = [json.loads(reply).get("answers", [{}])[0].get("predicted") for reply in replies]
        return taken, sum(code != expected[row] for code, row in zip(given, rows, strict=True))

    start = perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        waits, errors = zip(*pool.map(client, range(CLIENTS)), strict=True)
    rate = CLIENTS * REQUESTS_EACH / (perf_counter() - start)

    print("| | REST | Library |\n|---|--:|--:|")
    print(f"| One document, median | {np.median(alone):.1f} ms | {np.median(called):.1f} ms |")
    print(f"| One document, 99th percentile | {np.percentile(alone, 99):.1f} ms | {np.percentile(called, 99):.1f} ms |")
    shares = [f"{own:,.0f} ({own / rates[2]:.0%})" for own in rates[:2]]
    print(f"| Batches of {len(documents):,} ({len(batch) / 1e6:.1f} MB), a second | {shares[0]} | {rates[2]:,.0f} |")
    print(f"| The same, with the client's JSON work | {shares[1]} | |")
    print(f"| {CLIENTS} clients, requests a second | {rate:,.0f} | |")
    print(f"| {CLIENTS} clients, 99th percentile | {np.percentile(waits, 99) * 1000:.0f} ms | |")
    print(f"| {CLIENTS} clients, errors in {CLIENTS * REQUESTS_EACH:,} requests | {sum(errors)} | |")


def main(folder: Path, saved: Path | None, scratch: Path) -> None:
    if saved is None:
        train, saved = pl.read_parquet(folder / "train.parquet"), scratch / "model"
        Classifier(folder / "taxonomy.csv").fit(train.drop("label"), train["label"]).save(saved)
    model = Classifier.load(saved)
    documents = pl.read_parquet(folder / "test.parquet").select("id", *model.fields_).head(BATCH).to_dicts()
    with served(saved, scratch) as port:
        measure(model, documents, port)


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]), Path(sys.argv[2]) if sys.argv[2:] else None, Path(temporary))
