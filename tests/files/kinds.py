"""One small problem of each kind that only version 3 of the two file formats can hold."""

import numpy as np
import scipy.sparse as sp

import convexmc as cm

_random = np.random.default_rng(0)
_A, _B = _random.normal(size=(2, 5, 3))
_OPERATOR = _random.normal(size=(5, 9))
_Y, _WEIGHTS = _random.normal(size=5), _random.uniform(0.5, 2, 5)
_SPARSE = sp.csr_array(_OPERATOR * (np.abs(_OPERATOR) > 0.5))
_TABLE = np.array([[2, 1, np.nan], [0.5, 3, -1], [np.nan, 0, 1]])
_REAL, _COMPLEX = map(cm.Observations.from_dense, (_TABLE, _TABLE + 1j * _TABLE.T))
_CLASSES = np.eye(3)[[0, 1, 2, 0]]
_TRACE = np.eye(3).ravel()


def _penalized(data, *loss, **options):
    return cm.Penalized(data, cm.TraceNorm(), 0.3, *loss, **options)


KINDS = {
    "dense": _penalized(cm.Measurements(_OPERATOR, _Y, (3, 3), _WEIGHTS)),
    "sparse": _penalized(cm.Measurements(_SPARSE, _Y, (3, 3)), bounds=(-0.5, None)),
    "rank-one": _penalized(cm.Measurements.rank_one(_A, sp.csr_array(_B[:, :2]), _Y, _WEIGHTS)),
    "complex-dense": _penalized(cm.Measurements(_OPERATOR + 1j * _SPARSE, _Y, (3, 3))),
    "complex-sparse": _penalized(cm.Measurements(_SPARSE * (1 + 2j), _Y + 1j, (3, 3))),
    "complex-rank-one": _penalized(cm.Measurements.rank_one(_A + 1j * _B, _B - 2j, _Y)),
    "complex": _penalized(_COMPLEX),
    "constraints": _penalized(
        _REAL, constraints=cm.Constraints(_SPARSE[:2], [1, -np.inf], [np.inf, -1])
    ),
    "complex-constraints": _penalized(_REAL, constraints=cm.Constraints(_TRACE, 1 + 2j, 1 + 2j)),
    "symmetric": _penalized(_REAL, structure="symmetric"),
    "semidefinite": cm.NormBall(_REAL, cm.MaxNorm(), 2, structure="semidefinite"),
    "hankel": _penalized(_REAL, structure="hankel"),
    "toeplitz": _penalized(_COMPLEX, structure="toeplitz"),
    "slack": cm.MinNorm(_REAL, cm.TraceNorm(), 0, slack=0.01),
    "softmax": _penalized(cm.Observations.from_dense(_CLASSES), cm.Softmax()),
    "softmax-by-column": _penalized(
        cm.Observations.from_dense(np.c_[_Y[:4], _CLASSES, np.eye(2)[[0, 1, 1, 0]]]),
        cm.ByColumn([cm.Squared(), *[cm.Softmax("a")] * 3, *[cm.Softmax(7)] * 2]),
    ),
}
