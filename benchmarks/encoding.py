"""Encode the same texts with Taxopath and with sentence-transformers, and print the table for docs/embedding.md.

Usage: python benchmarks/encoding.py FOLDER COLUMN [--rows N] [--multilingual]

The texts are a column of FOLDER/test.parquet. It needs `pip install --group benchmark`.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl
import torch
from measure import timed
from sentence_transformers import SentenceTransformer

from taxopath.methods.embedding.reading import ENGLISH, MULTILINGUAL
from taxopath.methods.embedding.sources import load_encoder
from taxopath.runtime.kernels import thread_count

#: Its default is 32. Smaller batches suit a processor's cache, so it gets the best of these.
BATCH_SIZES = (4, 32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("column")
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--multilingual", action="store_true")
    arguments = parser.parse_args()
    texts = pl.read_parquet(arguments.folder / "test.parquet")[arguments.column].head(arguments.rows).to_list()
    threads = thread_count(None)
    torch.set_num_threads(threads)
    names = [MULTILINGUAL] * 2 if arguments.multilingual else [ENGLISH, "sentence-transformers/all-MiniLM-L6-v2"]
    peer = SentenceTransformer(names[1], device="cpu")
    own = load_encoder(names[0], peer.max_seq_length)
    own.encode(texts[:8], threads), peer.encode(texts[:8])  # warms both up

    own_seconds, vectors = timed(lambda: own.encode(texts, threads), runs=3, patience=3)
    peer_seconds, expected = min(
        (timed(lambda n=n: peer.encode(texts, batch_size=n, normalize_embeddings=True), 3, 3) for n in BATCH_SIZES),
        key=lambda result: result[0],
    )
    cosines = (vectors * expected).sum(axis=1)
    alone = np.vstack([own.encode([text]) for text in texts[:50]])
    print("| Texts | Taxopath, texts / s | sentence-transformers | Ratio | Mean cosine | Least |")
    print("|---|--:|--:|--:|--:|--:|")
    print(
        f"| {len(texts):,} of `{arguments.folder.name}`, {arguments.column} | {len(texts) / own_seconds:,.0f} "
        f"| {len(texts) / peer_seconds:,.0f} | {peer_seconds / own_seconds:.1f} "
        f"| {cosines.mean():.4f} | {cosines.min():.4f} |"
    )
    print(f"\nThe largest difference between a vector alone and in its batch: {np.abs(alone - vectors[:50]).max():g}")


if __name__ == "__main__":
    main()
