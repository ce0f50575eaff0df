"""Time HMT: training at the paper's size beside a plain PyTorch version, and default prediction beside PECOS.

Usage: python benchmarks/hmt.py FOLDER [--only training|default]

FOLDER is as for run.py.
"""

import argparse
from pathlib import Path
from time import perf_counter

import numpy as np
import polars as pl
import torch
from torch import Tensor, nn
from torch.nn import functional

from taxopath import Classifier, Taxonomy
from taxopath.formats.labels import resolve_labels
from taxopath.methods.neural.devices import best_device, device_name
from taxopath.methods.routes import Routes
from taxopath.methods.sequences import Lexicon

TOKENS, WIDTH, HEADS, LAYERS, DROPOUT, BATCH = 50, 64, 8, 8, 0.2, 512


class Plain(nn.Module):
    """The paper's network on titles, from `torch.nn`'s layers, with every title padded to 50 tokens."""

    def __init__(self, n_words: int, routes: Routes, *, inner_dropout: bool) -> None:
        """PyTorch's layers also drop attention weights and hidden units, unless `inner_dropout` is off."""
        super().__init__()
        sizes = {"d_model": WIDTH, "nhead": HEADS, "dim_feedforward": 4 * WIDTH, "dropout": DROPOUT}
        self.words, self.places = nn.Embedding(n_words + 1, WIDTH), nn.Embedding(TOKENS + 1, WIDTH)
        self.labels, self.depths = nn.Embedding(routes.root + 1, WIDTH), nn.Embedding(len(routes.by_level), WIDTH)
        layer = nn.TransformerEncoderLayer(**sizes, batch_first=True)
        self.encoder, self.fields = (nn.TransformerEncoder(layer, LAYERS, enable_nested_tensor=False) for _ in range(2))
        self.decoder, self.dropout = nn.TransformerDecoderLayer(**sizes, batch_first=True), nn.Dropout(DROPOUT)
        self.heads = nn.ModuleList(
            nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, len(nodes) + 1))
            for nodes in routes.by_level
        )
        for module in self.modules() if not inner_dropout else ():
            if isinstance(module, nn.MultiheadAttention):
                module.dropout = 0.0
            elif isinstance(module, nn.TransformerEncoderLayer | nn.TransformerDecoderLayer):
                module.dropout.p = 0.0

    def forward(self, ids: Tensor, before: Tensor, wanted: Tensor) -> Tensor:
        x = self.encoder(self.dropout(self.words(ids) + self.places.weight), src_key_padding_mask=ids == 0)
        causal = nn.Transformer.generate_square_subsequent_mask(before.shape[1], ids.device)
        path = self.dropout(self.labels(before) + self.depths.weight)
        states = self.decoder(path, self.fields(x[:, :1]), causal, tgt_is_causal=True)
        return sum(functional.cross_entropy(head(states[:, k]), wanted[:, k]) for k, head in enumerate(self.heads))


def plain_rate(taxonomy: Taxonomy, train: pl.DataFrame, steps: int, *, inner_dropout: bool) -> float:
    device, ends = best_device(), resolve_labels(train["label"], taxonomy)[1]
    routes, lexicon = Routes(taxonomy, np.unique(ends.ids)), Lexicon.learn(train.select("title"), TOKENS, least=2)
    starts, tokens, *_ = lexicon.encode(train.select("title"))
    ids = np.zeros((len(train), TOKENS + 1), np.int64)
    ids[:, 0] = len(lexicon)
    ids[:, 1:][np.arange(TOKENS) < np.diff(starts)[:, None]] = tokens[:, 0]
    paths = routes.paths[ends.ids[ends.starts[:-1]]]
    wanted = [np.searchsorted(nodes, paths[:, k + 1] % (routes.root + 1)) for k, nodes in enumerate(routes.by_level)]
    data = [ids, paths[:, :-1].clip(0), np.where(paths[:, :-1] < 0, -100, np.transpose(wanted))]
    data = [torch.from_numpy(array).to(device) for array in data]
    network = Plain(len(lexicon), routes, inner_dropout=inner_dropout).to(device)
    adam = torch.optim.Adam(network.parameters(), 1e-3, weight_decay=1e-5)

    def run(steps: int) -> float:
        start = perf_counter()
        for rows in torch.randint(len(train), (steps, BATCH), device=device):
            adam.zero_grad()
            (loss := network(*(array[rows] for array in data))).backward()
            adam.step()
        loss.item()
        return steps * BATCH / (perf_counter() - start)

    run(2)
    return run(steps)


def own_rate(taxonomy: Taxonomy, train: pl.DataFrame, steps: int, precision: str) -> float:
    """Over the second epoch on a sample, with its check on the held-aside rows."""
    settings = {"preset": "paper", "epochs": 2, "precision": precision, "vectors": "lookup"}
    sample = train.sample(min(steps * BATCH * 10 // 9, len(train)), seed=0)
    model = Classifier(taxonomy, "hmt", settings=settings).fit(sample.select("title"), sample["label"])
    first, *_, last = model.describe()["training"]["curves"]
    return (last["step"] - first["step"]) * BATCH / (last["seconds"] - first["seconds"])


def training(folder: Path) -> None:
    taxonomy, train = Taxonomy.read(folder / "taxonomy.csv"), pl.read_parquet(folder / "train.parquet")
    scale = 10 if torch.cuda.is_available() else 1
    rates = {
        "`torch.nn`, as it comes": plain_rate(taxonomy, train, 10 * scale, inner_dropout=True),
        "`torch.nn`, dropout where Taxopath has it": plain_rate(taxonomy, train, 10 * scale, inner_dropout=False),
        "Taxopath, `precision=full`": own_rate(taxonomy, train, 40 * scale, "full"),
        "Taxopath": own_rate(taxonomy, train, 40 * scale, "mixed"),
    }
    print(f"| Training on {device_name(best_device())} | Titles / s | Ratio |\n|---|--:|--:|")
    for name, rate in rates.items():
        print(f"| {name} | {rate:,.0f} | {rate / next(iter(rates.values())):.1f} |")


def default(folder: Path) -> None:
    from measure import peak_mb, timed
    from run import accuracy, measure, table

    taxonomy = Taxonomy.read(folder / "taxonomy.csv")
    train, test = (pl.read_parquet(folder / f"{split}.parquet") for split in ("train", "test"))
    seconds, model = timed(lambda: Classifier(taxonomy, "hmt").fit(train.drop("label"), train["label"]), 1, 1)
    own = {"train_seconds": seconds, "peak_mb": peak_mb()}
    seconds, answers = timed(lambda: model.classify(test.drop("label")), runs=5, patience=5)
    own |= {"per_second": len(test) / seconds, **accuracy(taxonomy, test["label"], answers["predicted"].to_list())}
    peer = "PECOS, own TF-IDF"
    print(table({"`hmt`": own, peer: measure(peer, folder)}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--only", choices=["training", "default"])
    arguments = parser.parse_args()
    for part in (training, default):
        if arguments.only in (None, part.__name__):
            part(arguments.folder)


if __name__ == "__main__":
    main()
