"""Many trainings on one split: comparisons, grids, and the two papers' experiments."""
