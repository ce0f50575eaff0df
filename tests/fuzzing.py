"""How long a fuzz test runs: a few fixed cases, or `TAXOPATH_FUZZ` times as many random ones."""

import os

from hypothesis import HealthCheck, given, settings

EFFORT = int(os.environ.get("TAXOPATH_FUZZ", "0"))


def fuzzed(n_cases, *strategies):
    own = settings(
        max_examples=n_cases * max(EFFORT, 1),
        derandomize=not EFFORT,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    return lambda test: own(given(*strategies)(test))
