"""myFM's Gibbs sampler, with the pattern of who rated what as features. It needs only myFM.

Run with the .npz file that `benchmarks.completing` writes. Prints its seconds and its RMSE.
"""

import sys
import time

import myfm  # type: ignore[import-not-found, import-untyped, unused-ignore]
import numpy as np
import scipy.sparse as sp

# The rank and the number of sweeps of myFM's own MovieLens tutorial.
RANK, SWEEPS = 10, 200


def main(path: str) -> None:
    """Fit the training ratings and predict the others."""
    stored = dict(np.load(path))
    rows, cols, values, held = (stored[name] for name in ("rows", "cols", "values", "held"))
    began, (n, m) = time.process_time(), stored["shape"]
    seen = sp.csr_matrix((np.ones((~held).sum()), (rows[~held], cols[~held])), (n, m))
    sides = [
        sp.hstack(
            [sp.eye(side.shape[0]), side.multiply(np.maximum(side.sum(1).A, 1) ** -0.5)], "csr"
        )
        for side in (seen, seen.T)
    ]
    train, test = (
        [
            myfm.RelationBlock(lines[part], side)
            for lines, side in zip((rows, cols), sides, strict=True)
        ]
        for part in (~held, held)
    )
    model = myfm.MyFMRegressor(rank=RANK)
    model.fit(None, values[~held], X_rel=train, n_iter=SWEEPS, group_shapes=[n, m, m, n])
    predictions = model.predict(None, test).clip(values.min(), values.max())
    print(time.process_time() - began, np.sqrt(np.mean(np.square(predictions - values[held]))))


if __name__ == "__main__":
    main(sys.argv[1])
