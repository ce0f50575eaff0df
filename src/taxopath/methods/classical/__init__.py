"""The title paper's classical methods: one yes/no model per node.

The libraries train them. Prediction runs from the stored arrays alone, so it does not depend on their versions.
"""

from taxopath.methods.classical.bayes import ComplementNb, GaussianNb
from taxopath.methods.classical.boosters import LightGbm, XgBoost
from taxopath.methods.classical.neighbours import Knn
from taxopath.methods.classical.trees import AdaBoost, ExtraTree, RandomForest

__all__ = ["AdaBoost", "ComplementNb", "ExtraTree", "GaussianNb", "Knn", "LightGbm", "RandomForest", "XgBoost"]
