import numpy as np
import pytest

import convexmc as cm

SHRINK = cm.Penalized(cm.Observations.from_dense(np.diag([5.0, 4, 3])), cm.TraceNorm(), 1)


class Foreign:
    """As much of a JAX array as the array protocols define."""

    def __init__(self, array):
        self._array = np.asarray(array, dtype=np.float32)

    def __array__(self, dtype=None, copy=None):
        return self._array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)


class Parameter(Foreign):
    """A torch tensor with a gradient, which converts only once it is detached."""

    def __array__(self, dtype=None, copy=None):
        raise RuntimeError("detach it first")

    def detach(self):
        return self

    cpu = detach

    def is_floating_point(self):
        return True

    def double(self):
        return Foreign(self._array)


@pytest.mark.parametrize("kind", [Foreign, Parameter])
def test_arrays_of_other_libraries_are_judged_whole_or_as_factors(kind):
    assert cm.check(SHRINK, kind(np.diag([4, 3, 2])))
    assert cm.check(SHRINK, (kind(np.diag([4, 3, 2])), kind(np.eye(3))))
    assert cm.check(SHRINK, kind(np.diag([3, 2, 1]))).verdict == "suboptimal"


def test_data_may_be_an_array_of_another_library():
    data = cm.Observations.from_dense(Foreign([[1, np.nan], [0, 2]]))
    assert data.values.tolist() == [1, 0, 2]
