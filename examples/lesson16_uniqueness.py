r"""
16. When is the optimum unique?
===============================

A small gap proves the objective, not the entries. Every

.. math::

   \begin{pmatrix} 1 & t \\ t & 1 \end{pmatrix}, \qquad -1 \le t \le 1,

has trace norm 2, so two correct solvers may disagree on :math:`t`. ``entry_range`` bounds an entry
over all optima, and ``ground_truth`` tries to prove that there is only one.
"""

# sphinx_gallery_thumbnail_path = "figures/uniqueness.png"
import numpy as np

import convexmc as cm
from convexmc import course

args = course.flags(__doc__, corners=[0.25, 0.5, 0.75, 1.25, 1.5, 2.0, 2.5, 3.0])
diagonal = cm.MinNorm(cm.Observations.from_dense([[1, None], [None, 1]]), cm.TraceNorm())
span = np.ravel(cm.entry_range(diagonal, 0, 1))
print(f"t ranges over {span.round(3)}; proven unique: {cm.ground_truth(diagonal).unique}")


def holed(corner, norm):
    return cm.MinNorm(cm.Observations.from_dense([[corner, 1], [1, None]]), norm)


norms = {"trace norm": cm.TraceNorm(), "max norm": cm.MaxNorm()}
ranges = np.array([
    [np.ravel(cm.entry_range(holed(corner, norm), 1, 1)) for corner in args.corners]
    for norm in norms.values()
])  # fmt: skip
truth = cm.ground_truth(holed(0.5, cm.TraceNorm()))
print(f"with a corner of 0.5: unique {truth.unique}, every optimum within {truth.distance:.0e}")

# %%
# Now complete :math:`\begin{pmatrix} c & 1 \\ 1 & ? \end{pmatrix}`. The trace norm has one answer,
# which for :math:`c < 1` is not the rank-one :math:`1/c`: unique does not mean right. The max norm
# ignores rows shorter than the longest, and for :math:`c > 1` leaves a whole interval.

figure, row = course.panels(2, sharey=True)
for axes, name, (low, high) in zip(row, norms, ranges.swapaxes(1, 2), strict=True):
    axes.errorbar(args.corners, (low + high) / 2, (high - low) / 2, fmt="_", capsize=5)
    axes.plot(args.corners, 1 / np.array(args.corners), "k:", label="rank one: 1/c")
    axes.set(title=name, xlabel="the corner c")
row[0].set_ylabel("the hole, over all optima")
row[0].legend()
course.save(figure, args, "uniqueness")

# %%
# Exercises
# ---------
# 1. Find the optimum whose holes are largest, and compare it with ``entry_range``.
# 2. Find the one whose hole is smallest.

first = cm.MinNorm(cm.Observations.from_dense([[1, None], [None, 4]]), cm.TraceNorm())
second = holed(2, cm.MaxNorm())
print("exercise 1:", cm.check(first, np.zeros(first.shape)).verdict)  # replace the zeros
print("exercise 2:", cm.check(second, np.zeros(second.shape)).verdict)
