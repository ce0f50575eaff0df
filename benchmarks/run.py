"""Run Taxopath and its peers side by side, and print the table for docs/benchmarks.md.

Usage: python benchmarks/run.py FOLDER... [--tool NAME]...

A folder holds taxonomy.csv, and train, valid and test tables in Parquet with `title`, perhaps `abstract`, and `label`.
The first run installs the peers in benchmarks/.peers, since PECOS needs an older NumPy than Taxopath.
"""

import argparse
import json
import subprocess
import sys
import venv
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from peers import FLAT, PEERS, Ranked

from taxopath import Taxonomy
from taxopath.evaluation.metrics import Tally
from taxopath.formats.labels import resolve_labels

HERE = Path(__file__).parent
MEASURES = ("micro_f1", "macro_f1", "exact")
COLUMNS = {
    "micro_f1": ("Micro-F1", "{:.3f}", max),
    "macro_f1": ("Macro-F1", "{:.3f}", max),
    "exact": ("Exact", "{:.3f}", max),
    "train_seconds": ("Train, s", "{:.2f}", min),
    "per_second": ("Documents / s", "{:,.0f}", max),
    "peak_mb": ("Peak, MB", "{:,.0f}", min),
}


def peers_python() -> Path:
    folder = HERE / ".peers"
    python, done = folder / "bin" / "python", folder / "installed"
    if not done.exists():
        venv.create(folder, with_pip=True)
        for arguments in (["-r", HERE / "peers.txt"], ["--no-deps", "libpecos==1.2.8"]):
            subprocess.run([python, "-m", "pip", "install", "-q", *arguments], check=True, stdout=sys.stderr)
        done.touch()
    return python


def accuracy(taxonomy: Taxonomy, labels: pl.Series, predicted: list[str]) -> dict[str, float]:
    truth, said = (taxonomy.with_ancestors(resolve_labels(codes, taxonomy)[1]) for codes in (labels, predicted))
    tally = Tally.of(truth, said, len(taxonomy))
    exact = np.mean([codes.split("; ")[0] in own.split("; ") for codes, own in zip(predicted, labels, strict=True)])
    return {"micro_f1": tally.micro_f1(), "macro_f1": tally.macro_f1(), "exact": float(exact)}


def chosen(ranked: Ranked, share: float | None) -> list[str]:
    """The best label, and given a `share`, each other that scores at least that share of the best."""
    return [
        "; ".join(code for code, score in (row if share else row[:1]) if score >= (share or 0) * row[0][1])
        for row in ranked
    ]


def measure(tool: str, folder: Path) -> dict[str, float]:
    python = sys.executable if tool == "Taxopath" else peers_python()
    with TemporaryDirectory() as scratch:
        file = Path(scratch, "result.json")
        subprocess.run([python, HERE / "measure.py", tool, folder, file], check=True, capture_output=True)
        result = json.loads(file.read_text())
    taxonomy = Taxonomy.read(folder / "taxonomy.csv")
    valid, test = (pl.read_parquet(folder / f"{split}.parquet")["label"] for split in ("valid", "test"))
    if tool != "Taxopath":
        shares = np.arange(1, 20) / 20 if result["valid"] else [None]
        share = max(shares, key=lambda s: s and accuracy(taxonomy, valid, chosen(result["valid"], s))["micro_f1"])
        result["predicted"] = chosen(result["test"], share)
    return {**result, **accuracy(taxonomy, test, result["predicted"])}


def table(results: dict[str, dict[str, float]]) -> str:
    lines = [["Tool", *(title for title, _, _ in COLUMNS.values())], ["---", *["--:"] * len(COLUMNS)]]
    for tool, result in results.items():
        lines.append([tool])
        for key, (_, style, best) in COLUMNS.items():
            cell = style.format(result[key])
            lines[-1].append(f"**{cell}**" if cell == style.format(best(r[key] for r in results.values())) else cell)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def lead(results: dict[str, dict[str, float]]) -> str:
    own, peers = results["Taxopath"], [result for tool, result in results.items() if tool != "Taxopath"]
    points = [f"{100 * (own[key] - max(peer[key] for peer in peers)):+.1f}" for key in MEASURES]
    training = min(peer["train_seconds"] for peer in peers) / own["train_seconds"]
    prediction = own["per_second"] / max(peer["per_second"] for peer in peers)
    return (
        f"Against the best peer in each column: {', '.join(points)} points; "
        f"{training:.1f}x as fast in training and {prediction:.1f}x in prediction."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--tool", action="append", choices=["Taxopath", *PEERS], help="run only these")
    arguments = parser.parse_args()
    for folder in arguments.folders:
        wide = len(Taxonomy.read(folder / "taxonomy.csv")) > 1000
        results = {}
        for tool in arguments.tool or ["Taxopath", *(peer for peer in PEERS if not (wide and peer in FLAT))]:
            print(f"{folder.name}: {tool}", file=sys.stderr)
            try:
                results[tool] = measure(tool, folder)
            except subprocess.CalledProcessError as error:
                sys.exit(f"{tool} failed:\n{(error.stderr or b'').decode()}")
        print(f"### {folder.name}\n\n{table(results)}\n", flush=True)
        if "Taxopath" in results and len(results) > 1:
            print(f"{lead(results)}\n", flush=True)


if __name__ == "__main__":
    main()
