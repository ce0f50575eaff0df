"""How long Ctrl-C takes to end commands that are importing, compiling or inside a library's long call.

Usage: python benchmarks/stopping.py FOLDER [CASE...], where FOLDER holds taxonomy.csv and train.parquet.
"""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

DATA = Path(sys.argv[1]).resolve()
TRAIN = ["train", DATA / "train.parquet", "--taxonomy", DATA / "taxonomy.csv", "-o", "model", "--method"]
#: Each case's command, and the seconds after which it is interrupted.
CASES = {
    "compiling": (["predict", DATA / "train.parquet", "-o", "answers.xlsx"], (0.1, 0.2, 0.4, 0.7, 1.5, 3)),
    "linear": ([*TRAIN, "linear", "--set", "epochs=1000"], (1, 2.5)),
    "lightgbm": ([*TRAIN, "lightgbm", "--set", "trees=10000"], (1.5, 7)),
    "topics": ([*TRAIN, "knn", "--set", "features=lda"], (6,)),
    "gensim": ([*TRAIN, "hmcn-f"], (1, 2, 8)),
    "torch": ([*TRAIN, "lstm", "--set", "batch=512"], (9,)),
    "onnx": ([*TRAIN, "embedding"], (1.5, 2.5, 7)),
}

for name in sys.argv[2:] or CASES:
    arguments, delays = CASES[name]
    for delay in delays:
        with TemporaryDirectory() as folder, TemporaryDirectory() as cache:
            env = os.environ | ({"NUMBA_CACHE_DIR": cache} if name == "compiling" else {})
            command = [sys.executable, "-m", "taxopath", *arguments]
            with subprocess.Popen(command, cwd=folder, env=env, stderr=subprocess.PIPE, text=True) as process:
                time.sleep(delay)
                process.send_signal(signal.SIGINT)
                start, said = time.perf_counter(), process.communicate()[1]
            took, drafts = time.perf_counter() - start, list(Path(folder).rglob(".taxopath-*"))
            clean = process.returncode == 130 and "Traceback" not in said and not drafts
            print(f"{name:10} after {delay:4} s: {took:.2f} s{'' if clean else f', NOT CLEAN: {said}'}", flush=True)
