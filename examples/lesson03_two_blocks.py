r"""
3. Two blocks
=============

Half the samples fall in a small noisy block of side :math:`n^{2/3}`, and half in a large clean one.
Both have rank 2. Each estimate is the best fit that is no more complex than the truth :math:`M`:

.. math::

   \hat X = \arg\min \|X_S - Y_S\|_2 \quad\text{subject to}\quad
   \|X\| \le \|M\| \quad\text{or}\quad \operatorname{rank} X \le 2

The rank constraint is not convex, so that fit is a local search, and unproven.
"""

# sphinx_gallery_thumbnail_path = "figures/two-blocks.png"
import numpy as np
from scipy.linalg import block_diag

import convexmc as cm
from convexmc import course, theory

args = course.flags(
    __doc__, sizes=[50, 200, 800], samples=[24, 48, 96], noise=[1.0, 0.0], repeats=2
)
if len(args.noise) != 2:
    raise SystemExit("--noise takes two numbers: for the small block, and for the large one")
NAMES = ["trace norm", "weighted trace norm", "max norm", "rank 2 (unproven)"]


def block(side, random):
    """√2·cos(a_i − b_j) for evenly spread angles: mean square 1, and max norm √2."""
    a, b = (2 * np.pi * random.permutation(side) / side for _ in range(2))
    return np.sqrt(2) * np.cos(a[:, None] - b)


def errors(seed, n, per_row):
    random, small = np.random.default_rng([seed, n, per_row]), round(n ** (2 / 3))
    truth = block_diag(block(small, random), block(n - small, random))
    p = theory.Distribution.two_block(small, n - small)
    data = p.sample(truth, per_row * n, seed=random)
    data = data.with_values(random.normal(data.values, np.where(data.rows < small, *args.noise)))
    # A block of side k has two singular values, both k/√2, which gives the norms of the truth.
    balls = [(cm.TraceNorm(), 2**0.5 * n), (p.norm(alpha=1), 2**0.5), (cm.MaxNorm(), 2**0.5)]
    fits = [cm.solve(cm.NormBall(data, *ball), tol=course.LOOSE) for ball in balls]
    fits.append(theory.rank_constrained(data, 2))
    return [2 * p.expected_loss(fit.to_dense(), truth) for fit in fits]


draws = course.grid(errors, range(args.repeats), args.sizes, args.samples, jobs=args.jobs)
mean, error = course.mean_and_error(draws)

# %%
# If :math:`s \propto n` samples suffice, the curves do not rise with :math:`n`. The trace norm's
# do: a ball wide enough for the large block fits the small block's noise almost for free.

figure, row = course.panels(4, sharey=True)
print(f"mean squared error at {args.samples} samples per row")
for k, (axes, name) in enumerate(zip(row, NAMES, strict=True)):
    for i, n in enumerate(args.sizes):
        print(f"{name:20} n = {n:<5}", *(f"{value:.3f}" for value in mean[i, :, k]))
        axes.errorbar(args.samples, mean[i, :, k], error[i, :, k], marker="o", label=f"n = {n}")
    axes.set(title=name, xlabel="samples per row, s/n")
    course.log_ticks(axes, args.samples, [0.01, 0.03, 0.1, 0.3])
needed = [course.crossing(args.samples, curve, 0.1) for curve in mean[..., 0]]
print("samples per row for a trace-norm error of 0.1:", np.round(needed))
row[0].set_ylabel("mean squared error under p")
row[2].legend()
course.save(figure, args, "two-blocks")

# %%
# Exercises
# ---------
# 1. Project three blocks of side 1 onto a trace-norm ball, where they share one budget.
# 2. Project them onto a max-norm ball, where they do not.

blocks = cm.Observations.from_dense(np.diag([4, 3, 1]))
first = cm.NormBall(blocks, cm.TraceNorm(), radius=3)
second = cm.NormBall(blocks, cm.MaxNorm(), radius=2)
print("exercise 1:", cm.check(first, np.zeros(first.shape)).verdict)  # replace the zeros
print("exercise 2:", cm.check(second, np.zeros(second.shape)).verdict)
