"""Property tests draw the same examples on every run. To hunt, pass --hypothesis-profile=hunt."""

import os

from hypothesis import HealthCheck, settings

_common = {"database": None, "deadline": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("repeatable", derandomize=True, max_examples=100, **_common)
settings.register_profile("hunt", derandomize=False, max_examples=2000, **_common)
settings.load_profile("repeatable")


def pytest_xdist_setupnodes():
    """The workers fill the cores, so further threads of their BLAS would only wait in turn."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
