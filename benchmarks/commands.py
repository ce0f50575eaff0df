"""Time the commands' start-up, with and without compiling.

Usage: python benchmarks/commands.py FOLDER, a folder as for run.py.
"""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import timed


def main(folder: Path, scratch: Path) -> None:
    def command(*arguments: object, **env: str) -> partial:
        line = [sys.executable, "-m", "taxopath", *map(str, arguments)]
        return partial(subprocess.run, line, env=os.environ | env, check=True, capture_output=True)

    model = scratch / "model"
    train = "train", folder / "train.parquet", "--taxonomy", folder / "taxonomy.csv", "-o", model
    text = "predict", "--text", "Gravitational waves from merging black holes"
    print("| Command | Seconds |\n|---|--:|")
    for name, work, runs in [
        ("`--help`", command("--help"), 5),
        ("One text, first run", command(*text, NUMBA_CACHE_DIR=str(scratch / "first")), 1),
        ("One text", command(*text), 5),
        ("`train`, first run", command(*train, NUMBA_CACHE_DIR=str(scratch / "second")), 1),
        ("`train`", command(*train), 2),
        ("One text with that model", command(*text, "-m", model), 5),
    ]:
        print(f"| {name} | {timed(work, runs, patience=5)[0]:.2f} |", flush=True)
    print(f"\nThe model takes {sum(file.stat().st_size for file in model.iterdir()) / 1e6:.0f} MB.")


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]), Path(temporary))
