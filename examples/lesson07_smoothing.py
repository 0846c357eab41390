r"""
7. How much to smooth
=====================

Section 3.2 of Foygel et al. fits centred ratings by SGD on a ball, under a cap on the rank:

.. math::

   \min \hat L_S(X) \quad\text{over}\quad X \in W_r[\tilde p],\ \operatorname{rank} X \le k,
   \qquad \tilde p_i = \alpha\, \hat p_i + (1 - \alpha)/n

Such fits are unproven. A tenth of the ratings chooses :math:`r`, and another tenth is the test.
"""

# sphinx_gallery_thumbnail_path = "figures/smoothing-mean.png"
import numpy as np

import convexmc as cm
from convexmc import course, theory

args = course.flags(
    __doc__,
    ratings=None, ranks=[30, 100], center=("mean", "offsets"), solver=("sgd", "factored"), steps=30,
)  # fmt: skip
train, validation, test = course.split(course.read_ratings(args.ratings), seed=0, share=0.1)
centering = cm.Centering.fit(train, args.center)
centred, variance = centering.apply(train), centering.apply(train).values.var()
norms = {f"α = {a}": cm.WeightedTraceNorm.empirical(train, a) for a in (1, 0.9, 0.5, 0.3, 0)}
norms |= {"geometric 0.9": cm.WeightedTraceNorm.geometric(train, 0.9), "max norm": cm.MaxNorm()}


def errors(fit, part):
    x = np.vecdot(fit.left[part.rows], fit.right[part.cols])
    guess = centering.restore(part.rows, part.cols, x)
    return np.clip(guess, train.values.min(), train.values.max()) - part.values


# %%
# :math:`\alpha = 1` is the weighted trace norm and :math:`\alpha = 0` the plain one, which shrinks
# rarely rated films too hard. After each SGD step, weight decay projects onto the ball.


def widening(norm, k):
    """The fits as r grows, each started from the last."""
    fit, options = None, {"max_rank": k, "max_iter": args.steps, "strict": False}
    for r in variance * np.geomspace(0.35, 40, 15):
        problem = theory.erm(centred, norm, r)
        yield (fit := cm.solve(problem, args.solver, course.LOOSE, start=fit, **options))


def best(fits):
    return course.until_worse(fits, lambda fit: course.rmse(errors(fit, validation)))


def test_errors(norm, k):
    return errors(best(widening(norm, k)), test)


misses = course.grid(test_errors, list(norms.values()), args.ranks, jobs=args.jobs)
table = np.apply_along_axis(course.rmse, 2, misses)

# %%
# All models meet the same test ratings, so we give the standard error of each difference from
# :math:`\alpha = 0.9`. The made-up ratings have a low rank, so bounding the rank alone does well.
# On real ones (``--ratings``) it loses to every norm.

spread = np.std(misses**2 - misses[1] ** 2, axis=2) / np.sqrt(len(test)) / (2 * table)
print(f"{'test RMSE':14}", *(f"{f'k = {k}':>16}" for k in args.ranks))
for name, values, widths in zip(norms, table, spread, strict=True):
    print(f"{name:14}", *(f" {v:.4f} ± {w:.4f}" for v, w in zip(values, widths, strict=True)))
plain = best(theory.rank_constrained(centred, k) for k in range(1, min(args.ranks) + 1))
print(f"{plain}: {course.rmse(errors(plain, test)):.4f}; each start:", np.round(plain.losses))

figure, axes = course.panels(1)
for j, k in enumerate(args.ranks):
    places = np.arange(len(norms)) + 0.15 * (j - (len(args.ranks) - 1) / 2)
    axes.errorbar(table[:, j], places, xerr=spread[:, j], fmt="o", label=f"k = {k}")
axes.set_yticks(range(len(norms)), norms)
axes.set(xlabel=f"test RMSE, centred by {args.center}", ylabel="regulariser")
axes.invert_yaxis()
axes.legend()
course.save(figure, args, f"smoothing-{args.center}")

# %%
# Exercises
# ---------
# 1. Every cell is seen, with weight :math:`p_i q_j`. Solve with one SVD.
# 2. Now there are holes. Alternate ridge regressions, with penalty :math:`\lambda p_i` on row
#    :math:`i` of :math:`U`.

p, q = np.array([1.0, 4, 9]), np.array([1.0, 1, 4])
(i, j), y = np.divmod(np.arange(9), 3), np.array([5, 3, 1, 4, 2, 1, 1, 1, 5])
weighted = cm.WeightedTraceNorm(p, q)
first = cm.Penalized(cm.Observations(i, j, y, weights=p[i] * q[j]), weighted, lam=2)
second = cm.Penalized(cm.Observations(i, j, y).subset(i != j), weighted, lam=0.5)
print("exercise 1:", cm.check(first, np.zeros(first.shape)).verdict)  # replace the zeros
print("exercise 2:", cm.check(second, np.zeros(second.shape)).verdict)
