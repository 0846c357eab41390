r"""
14. Robust PCA
==============

Some cells of a low-rank matrix are grossly wrong, and we do not know which. Principal component
pursuit splits :math:`Y` into low-rank and sparse parts. It is the absolute loss with
:math:`\lambda = \sqrt n`:

.. math::

   \min_X \sum_{ij} |X_{ij} - Y_{ij}| + \sqrt n\, \|X\|_{\mathrm{tr}}
"""

# sphinx_gallery_thumbnail_path = "figures/robust-pca.png"
import numpy as np

import convexmc as cm
from convexmc import course, theory

args = course.flags(__doc__, n=60, shares=[0.05, 0.1, 0.2, 0.3, 0.4, 0.5])
truth, random = theory.random_signal(args.n, rank=2), np.random.default_rng(1)
order, junk = random.random(truth.shape), random.uniform(-10, 10, truth.shape)
tables = [np.where(order < share, junk, truth) for share in args.shares]


def fits(table):
    """Principal component pursuit, and the squared loss with its best lam in hindsight."""
    data = cm.Observations.from_dense(table)
    robust = cm.solve(cm.Penalized(data, cm.TraceNorm(), np.sqrt(args.n), cm.Absolute()))
    u, s, vt = np.linalg.svd(table)
    shrunk = [u * np.maximum(s - lam, 0) @ vt for lam in np.linspace(0, s[0], 50)]
    return robust.to_dense(), min(shrunk, key=lambda x: np.linalg.norm(x - truth))


found = course.grid(fits, tables, jobs=args.jobs)
errors = np.linalg.norm(found - truth, axis=(2, 3)) / np.linalg.norm(truth)
for share, (robust, plain) in zip(args.shares, errors, strict=True):
    print(f"{share:.0%} wrong: relative error {robust:.1e} (absolute loss), {plain:.1e} (squared)")

# %%
# An outlier pulls with a force of at most 1, however large it is. So recovery is exact until the
# outliers are too many. Under the squared loss it never is.

figure, (left, middle, right) = course.panels(3)
for axes, table, title in (left, tables[0], "observed"), (middle, found[0, 0], "recovered"):
    axes.imshow(table, "RdBu", vmin=-5, vmax=5)
    axes.set(title=f"{title}, {args.shares[0]:.0%} wrong", xlabel="column", ylabel="row")
right.semilogy(args.shares, errors, "o-", label=["absolute loss", "squared loss"])
right.set(xlabel="share of wrong cells", ylabel="relative error")
right.legend()
course.save(figure, args, "robust-pca")

# %%
# Exercises
# ---------
# 1. One cell of a matrix of ones reads 10. Guess the optimum under the absolute loss.
# 2. Find it under the squared loss. Where does the outlier go?

spoilt = cm.Observations.from_dense(1 + np.diag([9, 0, 0, 0, 0, 0]))
first = cm.Penalized(spoilt, cm.TraceNorm(), np.sqrt(6), cm.Absolute())
second = cm.Penalized(spoilt, cm.TraceNorm(), np.sqrt(6))
print("exercise 1:", cm.check(first, np.zeros(first.shape)).verdict)  # replace the zeros
print("exercise 2:", cm.check(second, np.zeros(second.shape)).verdict)
