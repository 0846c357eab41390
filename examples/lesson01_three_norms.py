r"""
1. Three norms
==============

Each norm is the least size of the rows of :math:`U` and :math:`V`, over all :math:`X = UV^\top`.

.. math::

   \|X\|_{\mathrm{tr}(p,q)} = \min \tfrac12 \Big(\sum_i p_i |U_i|^2 + \sum_j q_j |V_j|^2\Big),
   \qquad \|X\|_{\max} = \min \max_i |U_i| \cdot \max_j |V_j|

The plain trace norm has weights of 1. We complete a matrix of ones from its first row and column.
"""

# sphinx_gallery_thumbnail_path = "figures/three-norms.png"
import cvxpy as cp
import numpy as np

import convexmc as cm
from convexmc import course

args = course.flags(__doc__, n=5)
table = np.full((args.n, args.n), np.nan)
table[0] = table[:, 0] = 1
data = cm.Observations.from_dense(table)
norms = {
    "trace": cm.TraceNorm(),
    "weighted, α = ½": cm.WeightedTraceNorm.empirical(data),
    "max": cm.MaxNorm(),
}
solutions = {name: cm.solve(cm.MinNorm(data, norm)) for name, norm in norms.items()}

# %%
# The squared row lengths are the diagonal of :math:`[U; V][U; V]^\top \succeq 0`, so the least norm
# is an SDP. Any factors bound it from above. Any :math:`Z` on the seen cells bounds it from below,
# since :math:`\langle Z, Y\rangle = \langle Z, X\rangle \le \|Z\|_{\mathrm{dual}} \|X\|`.


def by_sdp(norm):
    block = cp.Variable((2 * args.n, 2 * args.n), PSD=True)
    if isinstance(norm, cm.MaxNorm):
        size = cp.max(cp.diag(block))
    else:
        size = np.hstack(norm.weights(data.shape)) @ cp.diag(block) / 2
    fits = block[data.rows, args.n + data.cols] == data.values
    return cp.Problem(cp.Minimize(size), [fits]).solve("SCS", eps=1e-8)


found = []
print(f"{'norm':16}{'hole':>10}{'SDP':>10}{'factors':>10}{'dual':>10}")
for name, norm in norms.items():
    solution, z = solutions[name], np.zeros(data.shape)
    z[data.rows, data.cols] = -solution.dual
    above = norm.of_factors(solution.left, solution.right)
    below = np.nansum(z * table) / norm.dual(z)
    found.append((solution.to_dense()[-1, -1], by_sdp(norm), above, below))
    print(f"{name:16}" + "".join(f"{number:10.5f}" for number in found[-1]))

# %%
# The trace norm charges every row alike, so it keeps rarely seen rows small. Weights make those
# cheaper. The max norm charges only for the longest, and fills in ones.

figure, row = course.panels(3)
for axes, (name, solution) in zip(row, solutions.items(), strict=True):
    corner = solution.to_dense()[:7, :7]  # any further rows and columns repeat the last
    axes.imshow(corner, "Blues", vmin=0, vmax=2)
    axes.set(title=name, xlabel="column", ylabel="row")
    axes.locator_params(integer=True)
    for (i, j), entry in np.ndenumerate(corner):
        weight = "normal" if i and j else "bold"
        axes.text(j, i, f"{entry:.2f}", ha="center", va="center", weight=weight)
figure.suptitle("Completions of least norm; the observed cells are bold")
course.save(figure, args, "three-norms")

# %%
# Exercises
# ---------
# 1. Fill the hole for the least trace norm. Rank one would say 4.
# 2. Repeat with weights, by rescaling the rows and columns.

holed = cm.Observations.from_dense([[1, 2], [2, None]])
first = cm.MinNorm(holed, cm.TraceNorm())
second = cm.MinNorm(holed, cm.WeightedTraceNorm([1, 4], [1, 4]))
print("exercise 1:", cm.check(first, np.zeros(first.shape)).verdict)  # replace the zeros
print("exercise 2:", cm.check(second, np.zeros(second.shape)).verdict)
