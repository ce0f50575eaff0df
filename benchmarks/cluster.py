"""What Ray costs: starting a local cluster, starting a worker, each file, and each row.

Usage: python benchmarks/cluster.py FOLDER MODEL [ROWS], a folder as for run.py. One worker gets two files of ROWS rows
and many of one row, so that its rate can be set against one thread's. Linux only.
"""

import logging
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from measure import timed
from streaming import documents, write

from taxopath import Classifier, classify_on_ray
from taxopath.distributed.cluster import LOCAL_NODE, on_loopback

N_SMALL = 20


def megabytes(pid: int, file: str, measure: str) -> float:
    return int(Path(f"/proc/{pid}/{file}").read_text().partition(f"\n{measure}:")[2].split()[0]) / 2**10


def main(folder: Path, model: Path, n_rows: int, scratch: Path) -> None:
    rows = documents(folder, n_rows)
    sample, one_thread = rows.head(n_rows // 5), Classifier.load(model, n_jobs=1)
    library = len(sample) / timed(partial(one_thread.classify, sample), runs=3, patience=5)[0]
    files = [write(part, scratch / f"{n}.parquet") for n, part in enumerate([rows] * 2 + [rows.head(1)] * N_SMALL)]
    ends, memory = [], {}

    def on_file(_: float) -> None:
        ends.append(perf_counter())
        if len(ends) == 2:
            for process in psutil.Process().children(recursive=True):
                if "MapWorker" in process.cmdline()[0]:
                    memory["worker"] = megabytes(process.pid, "status", "VmHWM")
                else:
                    memory["ray"] = memory.get("ray", 0) + megabytes(process.pid, "smaps_rollup", "Pss")

    start = perf_counter()
    with on_loopback():
        import psutil  # Ray brings it
        import ray.data

        try:
            ray.init("local", num_cpus=1, log_to_driver=False, logging_level=logging.ERROR, **LOCAL_NODE)
            joined = perf_counter()
            classify_on_ray(files, scratch / "answers", model=model, progress=on_file)
        finally:
            ray.shutdown()
    long = ends[1] - ends[0]
    print("| Cost | |\n|---|--:|")
    print(f"| Starting a local cluster | {joined - start:.1f} s |")
    print(f"| Starting a job and its worker, and loading the model | {ends[0] - joined - long:.1f} s |")
    print(f"| Each further file | {(ends[-1] - ends[1]) / N_SMALL * 1000:.0f} ms |")
    print(f"| Rows a second, from Parquet to Parquet | {n_rows / long:,.0f} |")
    print(f"| Of the rate of `classify` on one thread | {n_rows / long / library:.0%} |")
    print(f"| The worker's peak memory | {memory['worker']:.0f} MB |")
    print(f"| Ray's other processes | {memory['ray']:.0f} MB |")


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]) if sys.argv[3:] else 200_000, Path(temporary))
