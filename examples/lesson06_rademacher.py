r"""
6. Rademacher complexity
========================

How well can the class match random signs on the sample? That bounds the excess error, and it is a
dual norm:

.. math::

   \hat R_S(W_r) = \mathbb E_\sigma \sup_{X \in W_r} \frac1s \sum_t \sigma_t X_{i_t j_t}
   = \frac{\sqrt r}{s}\, \mathbb E_\sigma \Big\|\sum_t \sigma_t e_{i_t} e_{j_t}^\top
   \Big\|_{\mathrm{dual}}
"""

# sphinx_gallery_thumbnail_path = "figures/rademacher.png"
import numpy as np

import convexmc as cm
from convexmc import course, theory

args = course.flags(__doc__, n=100, samples=[4, 16, 64, 256], repeats=8, erm_n=30)
if min(args.n, args.erm_n) <= 5:
    raise SystemExit("--n and --erm-n must be above 5, the number of rare cells")
KINDS = ["uniform", "skewed product", "two blocks", "rare isolated cells"]
STYLES = {"true": "o-", "smoothed": "s-", "smoothed empirical": "^-", "transductive": "v-"}


def distribution(kind, n, s):
    if kind == "uniform":
        return theory.Distribution.uniform((n, n))
    if kind == "skewed product":
        return theory.Distribution.product(1 / np.arange(1, n + 1), 1 / np.arange(1, n + 1))
    if kind == "two blocks":  # not a product, but no marginal is below 1/(2n)
        return theory.Distribution.two_block(n // 5, n - n // 5)
    # Example 2, five times over: each rare cell has chance 1/s, and a row and column to itself.
    chances = np.diag(np.full(n, 1 / s))
    chances[5:, 5:] = (1 - 5 / s) / (n - 5) ** 2
    return theory.Distribution(chances)


def complexities(seed, kind, per_row):
    n, s, random = args.n, per_row * args.n, np.random.default_rng([seed, per_row])
    p = distribution(kind, n, s)
    train, test = theory.transductive_split(p.sample(np.zeros((n, n)), 2 * s, seed=random))
    norms = [
        p.norm(alpha=1),
        p.norm(alpha=0.5),
        cm.WeightedTraceNorm.empirical(train),
        cm.WeightedTraceNorm.transductive(train, test.rows, test.cols),
    ]
    return [theory.rademacher(train, norm, draws=4, seed=seed).mean for norm in norms]


angles = np.random.default_rng(0).uniform(0, 2 * np.pi, args.n)
bounded = np.cos(angles[:, None] - angles)
weightings = [distribution(k, args.n, args.n).norm(alpha) for k in KINDS for alpha in (1, 0.5)]
largest = max(norm(bounded) ** 2 for norm in weightings)
print(f"a matrix of rank 2 with entries in [−1, 1] needs r ≤ {largest:.2f} under all these weights")

draws = course.grid(complexities, range(args.repeats), KINDS, args.samples, jobs=args.jobs)
mean, error = course.mean_and_error(draws)
rate = theory.rates.square_root(1, args.n, args.n * np.array(args.samples))

# %%
# True weights follow :math:`\sqrt{n \log n / s}`, unless a few rare cells each have a row and
# column to themselves. Smoothed weights always do.

figure, row = course.panels(len(KINDS), sharey=True)
print(f"complexity over √(n log n / s) at {args.samples} samples per row")
for i, (axes, kind) in enumerate(zip(row, KINDS, strict=True)):
    axes.plot(args.samples, rate, "k--", label="√(n log n / s)")
    for k, (name, style) in enumerate(STYLES.items()):
        print(f"{kind:20} {name:19}", *(f"{ratio:5.2f}" for ratio in mean[i, :, k] / rate))
        axes.errorbar(args.samples, mean[i, :, k], error[i, :, k], fmt=style, ms=4, label=name)
    axes.set(title=kind, xlabel="samples per row, s/n")
    course.log_ticks(axes, args.samples, [0.125, 0.25, 0.5, 1, 2])
row[0].set_ylabel("Rademacher complexity of $W_1$")
row[0].legend(fontsize="small")
course.save(figure, args, "rademacher")

# %%
# Now the excess itself, under the absolute loss, for a noisy target outside the class. Empirical
# weights compete with the best matrix under the smoothed true ones.

n, loss, random = args.erm_n, cm.Absolute(), np.random.default_rng(0)
p = distribution("skewed product", n, None)
target = theory.random_signal(n, 1) + 0.5 * random.normal(size=(n, n))
best = [theory.best_in_class(p, target, p.norm(alpha), 1, loss, 1e-3).lower for alpha in (1, 0.5)]
excesses = []
print("excess over √(n log n / s), with true, smoothed and smoothed empirical weights")
for per_row in args.samples:
    data = p.sample(target, per_row * n, seed=random)
    norms = p.norm(1), p.norm(0.5), cm.WeightedTraceNorm.empirical(data)
    fits = [cm.solve(theory.erm(data, norm, 1, loss), tol=course.LOOSE) for norm in norms]
    losses = np.array([p.expected_loss(fit.to_dense(), target, loss) for fit in fits])
    excesses.append((losses - np.take(best, [0, 1, 1])) / theory.rates.square_root(1, n, len(data)))
    apart = np.exp(np.abs(np.log(norms[2].p / norms[1].p)).max())
    shown = ", ".join(f"{ratio:.2f}" for ratio in excesses[-1])
    print(f"s/n = {per_row:3}: {shown}; empirical and true weights within a factor {apart:.1f}")

# %%
# Exercises
# ---------
# 1. Find the matrix of trace norm 1 that best matches these signs. Here the hinge loss is linear.
# 2. Repeat with weights.

signs = cm.Observations.from_dense([[1, -1, 1], [1, 1, 1], [-1, 1, -1]])
first = cm.NormBall(signs, cm.TraceNorm(), 1, cm.Hinge())
second = cm.NormBall(signs, cm.WeightedTraceNorm([1, 4, 9], [1, 1, 4]), 1, cm.Hinge())
print("exercise 1:", cm.check(first, np.zeros(first.shape)).verdict)  # replace the zeros
print("exercise 2:", cm.check(second, np.zeros(second.shape)).verdict)
