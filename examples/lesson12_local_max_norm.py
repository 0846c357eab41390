r"""
12. Between the two norms
=========================

The max norm is the largest weighted trace norm over all probability vectors :math:`p` and
:math:`q`. The local max norm of Foygel, Srebro and Salakhutdinov caps them:

.. math::

   \|X\|_\tau = \max \{\|X\|_{\mathrm{tr}(p,q)} :
   p_i \le \tilde p_i^{\,1 - \tau},\ q_j \le \tilde q_j^{\,1 - \tau}\}

So :math:`\tau = 0` is the smoothed weighted trace norm, and :math:`\tau = 1` the max norm.
"""

# sphinx_gallery_thumbnail_path = "figures/local-max-norm.png"
import numpy as np

import convexmc as cm
from convexmc import course

args = course.flags(__doc__, ratings=None, taus=[0.0, 0.05, 0.1, 0.2, 0.4, 1.0], repeats=4)
table = np.full((5, 5), np.nan)
table[0] = table[:, 0] = 1
cross, ratings = cm.Observations.from_dense(table), course.read_ratings(args.ratings)
norms = [cm.LocalMaxNorm.empirical(cross, tau=tau) for tau in args.taus]
holes = [cm.solve(cm.MinNorm(cross, norm)).predict(4, 4) for norm in norms]


# %%
# Small caps keep the weights from piling up on one long row. Now we predict held-out ratings.


def test_error(seed, tau):
    centred = ratings.with_values(ratings.values - ratings.values.mean())
    train, validation, test = course.split(centred, seed, share=0.3)
    norm = cm.LocalMaxNorm.empirical(train, tau=tau)
    lams = cm.lam_max(train, norm, tol=1e-3) * 0.7 ** np.arange(3, 20)
    fits = (cm.solve(cm.Penalized(train, norm, lam), tol=course.LOOSE) for lam in lams)

    def error(fit, part=validation):
        return course.rmse(fit.predict(part.rows, part.cols) - part.values)

    return error(course.until_worse(fits, error), test)


draws = course.grid(test_error, range(args.repeats), args.taus, jobs=args.jobs)
mean, error = course.mean_and_error(draws)
for tau, hole, rmse in zip(args.taus, holes, mean, strict=True):
    print(f"τ = {tau:4}: hole {hole:.3f}, test RMSE {rmse:.4f}")

# %%
# Lesson 1's hole moves from one norm's answer to the other's. On ratings, :math:`\tau` is one
# more setting to validate; on the made-up ones, 0 is best.

figure, (left, right) = course.panels(2)
left.plot(args.taus, holes, "o-")
left.set(xlabel="τ", ylabel="the hole in the matrix of ones")
right.errorbar(args.taus, mean, error, marker="o", capsize=3)
right.set(xlabel="τ", ylabel="test RMSE")
course.save(figure, args, "local-max-norm")

# %%
# Exercises
# ---------
# 1. With caps of ½, a diagonal matrix's norm is the mean of its two largest entries. Shrink by it.
# 2. Repeat with caps of 1.

diagonal = cm.Observations.from_dense(np.diag([5, 4, 1]))
first = cm.Penalized(diagonal, cm.LocalMaxNorm([0.5] * 3, [0.5] * 3), lam=2)
second = cm.Penalized(diagonal, cm.LocalMaxNorm([1] * 3, [1] * 3), lam=2)
print("exercise 1:", cm.check(first, np.zeros(first.shape)).verdict)  # replace the zeros
print("exercise 2:", cm.check(second, np.zeros(second.shape)).verdict)
