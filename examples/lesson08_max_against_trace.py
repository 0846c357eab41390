r"""
8. Max norm against trace norm
==============================

The talk says that the max norm won 90% of the time on small pieces of ratings. Maximum-margin
matrix factorisation gives each user thresholds :math:`\theta_{ik}` between the stars:

.. math::

   \min_{X, \theta} \sum_{ij \in S} \sum_k \big(1 - T_{ijk} (X_{ij} - \theta_{ik})\big)_+
   + \lambda \|X\|, \qquad T_{ijk} = \pm 1 \text{ as } Y_{ij} > k \text{ or not}

A piece is drawn from the most active users and films, in whole stars. A fifth of it chooses
:math:`\lambda`, and another fifth is the test.
"""

# sphinx_gallery_thumbnail_path = "figures/max-against-trace-ordinal.png"
import numpy as np
from scipy.stats import binomtest

import convexmc as cm
from convexmc import course

args = course.flags(
    __doc__,
    ratings=None, side=100, pieces=6, loss=("ordinal", "squared"), center=("mean", "offsets"),
)  # fmt: skip
data = course.read_ratings(args.ratings)


def piece(random):
    """--side rows and columns, from the 2·side most observed of each."""
    keep, numbers = True, []
    for lines, totals in ((data.rows, data.row_totals), (data.cols, data.col_totals)):
        active = np.argsort(-totals, stable=True)[: 2 * args.side]
        chosen = np.sort(random.permutation(active)[: args.side])
        keep &= np.isin(lines, chosen)
        numbers.append(np.searchsorted(chosen, lines))
    return cm.Observations(numbers[0][keep], numbers[1][keep], np.ceil(data.values[keep]))


# %%
# ``cm.ordinal`` turns each rating into one label for each threshold. The thresholds are free, so a
# harsh user and a kind one can share the same row of :math:`X`.


def ordinal_path(train, norm):
    """Predicted ratings as lam falls: the level that counts the thresholds below X_ij."""
    levels, fit = np.unique(train.values), None
    labels = cm.ordinal(train, norm, 1.0)
    top = cm.lam_max(labels.data, norm, labels.loss, effects=labels.effects, tol=1e-2)
    for lam in top * 0.85 ** np.arange(1, 30):
        problem = cm.ordinal(train, norm, lam)
        fit = cm.solve(problem, "factored", course.LOOSE, start=fit)
        if not fit.rank:
            continue  # the hinge's kink can keep X at 0 for a while below lam_max
        x, thresholds = fit.left @ fit.right.T, fit.effects.coefficients.reshape(len(fit.left), -1)
        yield levels[np.sum(x[:, :, None] > thresholds[:, None], axis=2)]


def squared_path(train, norm):
    """The same by least squares on centred ratings, for --loss squared."""
    centering, fit = cm.Centering.fit(train, args.center), None
    centred, (rows, cols) = centering.apply(train), np.indices(train.shape)
    for lam in cm.lam_max(centred, norm) * 0.85 ** np.arange(1, 30):
        fit = cm.solve(cm.Penalized(centred, norm, lam), tol=course.LOOSE, start=fit)
        yield centering.restore(rows, cols, fit.to_dense())


# %%
# Both norms meet the same pieces, and are scored by their mean absolute error in stars.


def test_error(seed, norm):
    random = np.random.default_rng(seed)
    train, validation, test = course.split(piece(random), random, share=0.2)

    def error(guess, part=validation):
        return np.mean(np.abs(guess[part.rows, part.cols] - part.values))

    path = ordinal_path if args.loss == "ordinal" else squared_path
    return error(course.until_worse(path(train, norm), error), test)


errors = course.grid(test_error, range(args.pieces), [cm.TraceNorm(), cm.MaxNorm()], jobs=args.jobs)
trace, gamma = errors.T
wins, ties = int(np.sum(gamma < trace)), int(np.sum(gamma == trace))
low, high = binomtest(wins, args.pieces).proportion_ci()
print(f"mean absolute error: trace norm {trace.mean():.4f}, max norm {gamma.mean():.4f}")
print(f"the max norm won {wins} and tied {ties} of {args.pieces}; 95%: {low:.0%} to {high:.0%}")

# %%
# Above the line, the max norm predicted better. Pieces overlap, so the count is for one data set.
# On MovieLens ml-latest-small (``--ratings``) the two norms are nearly level.

figure, axes = course.panels(1)
axes.plot(trace, trace - gamma, "o", ms=4)
axes.axhline(0, color="k", linewidth=0.8)
axes.set(xlabel="mean absolute error of the trace norm", ylabel="trace norm − max norm")
axes.set_title(f"{args.loss.title()} loss: the max norm wins {wins} of {args.pieces}")
course.save(figure, args, f"max-against-trace-{args.loss}")

# %%
# Exercises
# ---------
# 1. A single user's trace norm is the length of the row. Shrink these ratings by it.
# 2. Their max norm is the largest entry. Shrink by that.

user = cm.Observations.from_dense([[4, 3]])
first, second = cm.Penalized(user, cm.TraceNorm(), 1), cm.Penalized(user, cm.MaxNorm(), 1)
print("exercise 1:", cm.check(first, np.zeros(first.shape)).verdict)  # replace the zeros
print("exercise 2:", cm.check(second, np.zeros(second.shape)).verdict)
