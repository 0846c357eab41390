r"""
9. Grothendieck's inequality
============================

The dual max norm maximises over unit vectors, which is a convex problem. Over signs it is NP-hard,
yet the answer is nearly the same:

.. math::

   \max_{|u_i| = |v_j| = 1} \sum_{ij} Z_{ij} \langle u_i, v_j \rangle
   \le K_G \max_{u_i, v_j = \pm 1} \sum_{ij} Z_{ij} u_i v_j, \qquad K_G < 1.783
"""

# sphinx_gallery_thumbnail_path = "figures/grothendieck.png"
import itertools

import numpy as np
from scipy.linalg import hadamard

import convexmc as cm
from convexmc import course

args = course.flags(__doc__, sizes=[2, 4, 6, 8, 10, 12, 14], repeats=30)
KRIVINE = np.pi / (2 * np.log(1 + np.sqrt(2)))  # an upper bound on Grothendieck's constant


def ratio(z):
    """The maximum over unit vectors, divided by the maximum over signs."""
    signs = np.array(list(itertools.product([-1, 1], repeat=len(z))))
    return cm.MaxNorm().dual(z) / np.abs(signs @ z).sum(axis=1).max()  # the best v is sign(uᵀZ)


def random_ratios(n, seed):
    gaussian = np.random.default_rng([n, seed]).normal(size=(n, n))
    return ratio(gaussian), ratio(np.linalg.qr(gaussian)[0])


ratios = course.grid(random_ratios, args.sizes, range(args.repeats), jobs=args.jobs)
tsirelson = ratio(hadamard(2))
print(f"{ratios.size} random matrices: ratios from {ratios.min():.4f} to {ratios.max():.4f}")
print(f"[[1, 1], [1, -1]]: {tsirelson:.4f}; no matrix exceeds {KRIVINE:.4f}")

# %%
# So the max-norm ball is, to that factor, the convex hull of the rank-one sign matrices.

figure, axes = course.panels(1)
axes.axhline(KRIVINE, color="k", linestyle="--", label="Krivine's bound")
axes.plot(2, tsirelson, "k*", ms=11, label="[[1, 1], [1, −1]]: √2")
for k, name in enumerate(["Gaussian", "orthogonal"]):
    places = np.repeat(args.sizes, args.repeats) + 0.4 * (k - 0.5)
    axes.plot(places, ratios[..., k].ravel(), ".", label=f"random {name}")
axes.set(xlabel="matrix size n", ylabel="best unit vectors / best signs")
axes.legend(loc="upper right", bbox_to_anchor=(1, 0.93), ncols=2, fontsize="small")
course.save(figure, args, "grothendieck")

# %%
# Exercises
# ---------
# 1. Place four unit vectors in the plane to reach the ratio :math:`\sqrt2`. Give their inner
#    products.
# 2. Project a Hadamard matrix onto the unit max-norm ball.

first = cm.NormBall(cm.Observations.from_dense(hadamard(2)), cm.MaxNorm(), 1, cm.Hinge())
second = cm.NormBall(cm.Observations.from_dense(hadamard(4)), cm.MaxNorm(), 1)
print("exercise 1:", cm.check(first, np.zeros(first.shape)).verdict)  # replace the zeros
print("exercise 2:", cm.check(second, np.zeros(second.shape)).verdict)
