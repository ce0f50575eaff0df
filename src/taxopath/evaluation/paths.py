"""Measures of sets of nodes that need not form a path, and the starts of true paths as hints."""

import numpy as np

from taxopath.methods.routes import Routes
from taxopath.taxonomy import NodeSets, Taxonomy

LENGTHS = ("Right", "Stopped late", "Stopped early", "Otherwise wrong")


def path_lengths(truth: NodeSets, predicted: NodeSets, taxonomy: Taxonomy) -> np.ndarray:
    """Each row's place in `LENGTHS`. In the first three, the sets agree on every level that both reach."""
    true_depth, depth = _depths(truth, taxonomy), _depths(predicted, taxonomy)
    wrong, shared = depth == 0, np.minimum(true_depth, depth)
    for one, other in ((truth, predicted), (predicted, truth)):
        rows = one.rows
        wrong[rows[~other.holds(rows, one.ids) & (taxonomy.levels[one.ids] <= shared[rows])]] = True
    return np.select([wrong, depth > true_depth, depth < true_depth], [3, 1, 2], 0)


def valid_paths(predicted: NodeSets, taxonomy: Taxonomy, most_paths: int = 1) -> np.ndarray:
    """Which rows' sets form from one to `most_paths` paths from the top."""
    rows, links = predicted.rows, taxonomy.parents.take(predicted.ids)
    places = predicted.find(rows[links.rows], links.ids)
    orphan, tip = links.sizes > 0, np.ones(len(rows), bool)
    orphan[links.rows[places >= 0]] = tip[places[places >= 0]] = False
    n_orphans, n_tips = (np.bincount(rows[chosen], minlength=len(predicted.sizes)) for chosen in (orphan, tip))
    return (n_orphans == 0) & (n_tips >= 1) & (n_tips <= most_paths)


def true_hints(labels: NodeSets, taxonomy: Taxonomy, most: int) -> list[np.ndarray]:
    """For 1 to `most` given levels: the last given node of each row's primary label, whose path may be shorter."""
    primary = labels.ids[labels.starts[:-1]]
    paths = Routes(taxonomy, np.unique(primary)).paths
    return [paths[primary, taxonomy.levels[primary].clip(max=n + 1)].astype(np.int32) for n in range(most)]


def _depths(sets: NodeSets, taxonomy: Taxonomy) -> np.ndarray:
    depths = np.zeros(len(sets.sizes), np.int32)
    np.maximum.at(depths, sets.rows, taxonomy.levels[sets.ids])
    return depths
