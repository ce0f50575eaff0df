"""Train the built-in model on NSF awards, and print its figures on the test split.

Usage: python scripts/train_builtin.py FOLDER, where FOLDER holds taxonomy.csv, train.parquet and test.parquet.
"""

import json
import sys
from pathlib import Path

from taxopath import Classifier, Taxonomy, read_documents
from taxopath.storage import BUILT_IN

# Fewer words and weights than by default, which keeps the folder under 5 MB.
SETTINGS = {"min_rows": 3, "prune": 0.3}

folder = Path(sys.argv[1])
taxonomy = Taxonomy.read(folder / "taxonomy.csv")
train, test = (read_documents(folder / f"{split}.parquet", taxonomy=taxonomy) for split in ("train", "test"))
model = Classifier(taxonomy, settings=SETTINGS).fit(train, train["label"])
model.save(BUILT_IN)
print(json.dumps(model.evaluate(test, test["label"]), indent=2))
