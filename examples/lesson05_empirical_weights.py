r"""
5. Empirical weights under uniform sampling
===========================================

This is Figure 1 of Foygel et al. Sampling is uniform, so the true weights give the plain trace
norm. The smoothed empirical weights count the sample instead:

.. math::

   \check p_i = \frac12 \Big(\frac{\#\{t : i_t = i\}}{s} + \frac1n\Big), \qquad
   \hat X = \arg\min \{\|X\| : \hat L_S(X) \le \nu^2\}
"""

# sphinx_gallery_thumbnail_path = "figures/empirical-weights.png"
import numpy as np

import convexmc as cm
from convexmc import course, theory

FULL = {"sizes": [100, 141, 200, 282, 400], "n": 200, "samples": [500, 1000, 2000], "repeats": 100}
args = course.flags(
    __doc__, FULL,
    sizes=[50, 71, 100], per_row=[7, 9, 11, 14], n=100, samples=[250, 500, 1000], repeats=4,
)  # fmt: skip
NOISES, TARGET = (0.0, 0.2, 0.4), 0.1


def errors(seed, n, s, noise=0.0):
    """The mean squared error of each weighting, on one draw that they share."""
    random = np.random.default_rng([seed, n])
    signal = theory.random_signal(n, 2, random)
    target = signal + noise * random.normal(size=(n, n))
    data = theory.Distribution.uniform((n, n)).sample(target, s, seed=random)
    norms = cm.TraceNorm(), cm.WeightedTraceNorm.empirical(data, alpha=0.5)
    budget = s * noise**2 / 2  # a mean squared residual of noise²
    fits = [cm.solve(cm.MinNorm(data, norm, budget), tol=1e-3) for norm in norms]
    return [np.mean((fit.to_dense() - signal) ** 2) for fit in fits]


def samples_needed(curves):
    """Where the mean of the curves falls to the target, and the bootstrap's standard error."""
    resamples = np.random.default_rng(0).choice(curves, (200, len(curves)))
    spread = np.std([course.crossing(args.per_row, c.mean(0), TARGET) for c in resamples])
    return course.crossing(args.per_row, curves.mean(0), TARGET), spread


seeds, jobs = range(args.repeats), args.jobs
a = course.grid(lambda i, n, k: errors(i, n, k * n), seeds, args.sizes, args.per_row, jobs=jobs)
b = course.grid(errors, seeds, [args.n], args.samples, NOISES, jobs=jobs)[:, 0]
wins = np.hstack([(draws[..., 1] < draws[..., 0]).ravel() for draws in (a, b)])
print(f"empirical weights did better in {wins.sum()} of {wins.size} draws")

# %%
# By chance some rows get few samples, and the trace norm shrinks those too hard. Both norms meet
# the same draws, so their difference is surer than the error bars suggest.

figure, (left, right) = course.panels(2)
mean, error = course.mean_and_error(b)
for k, (name, style) in enumerate({"true p": "o--", "empirical p": "s-"}.items()):
    needed = np.array([samples_needed(curves) for curves in a[..., k].swapaxes(0, 1)])
    print(f"{name}\n  (a) n = {args.sizes}:", *(f"{v:.1f}±{e:.1f}" for v, e in needed))
    left.errorbar(args.sizes, *needed.T, fmt=style, color="k", ms=4, capsize=3, label=name)
    for j, noise in enumerate(NOISES):
        line, label = (mean[:, j, k], error[:, j, k]), f"ν = {noise}, {name}"
        print(f"  (b) ν = {noise}, s = {args.samples}:", *(f"{v:.3f}" for v in line[0]))
        right.errorbar(args.samples, *line, fmt=style, color=f"C{j}", ms=4, label=label)
left.set(title=f"(a) samples for error {TARGET}", xlabel="matrix size n", ylabel="s/n")
right.set(title=f"(b) n = {args.n}", xlabel="sample size s", ylabel="mean squared error")
course.log_ticks(left, args.sizes)
course.log_ticks(right, args.samples, [0.1, 0.2, 0.4, 0.8])
left.legend()
right.legend(fontsize="small")
course.save(figure, args, "empirical-weights")

# %%
# Exercises
# ---------
# 1. One cell is seen three times, another once. How far does each shrink?
# 2. Repeat with unsmoothed empirical weights.

uneven = cm.Observations([0, 0, 0, 1], [0, 0, 0, 1], [2, 2, 2, 2])
first = cm.Penalized(uneven, cm.TraceNorm(), lam=1)
second = cm.Penalized(uneven, cm.WeightedTraceNorm.empirical(uneven, alpha=1), lam=1)
print("exercise 1:", cm.check(first, np.zeros(first.shape)).verdict)  # replace the zeros
print("exercise 2:", cm.check(second, np.zeros(second.shape)).verdict)
