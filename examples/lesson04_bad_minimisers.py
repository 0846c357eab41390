r"""
4. Bad empirical minimisers
===========================

Weighting by the true marginals makes rare rows and columns nearly free in the class :math:`W_r`.
Two examples of Foygel et al. exploit that, to get a large excess error:

.. math::

   W_r = \{X : \|X\|_{\mathrm{tr}(p)} \le \sqrt r\}, \qquad
   \text{excess}(\hat X) = L_p(\hat X) - \inf_{X \in W_r} L_p(X)

Example 1 hides random signs in a rare block, under the loss :math:`\min(1, |x - y|)`. The matrix
that memorises the sample lies in :math:`W_1`.
"""

# sphinx_gallery_thumbnail_path = "figures/bad-minimisers.png"
import numpy as np

import convexmc as cm
from convexmc import course, theory
from convexmc.theory import rates

args = course.flags(__doc__, n=256, heights=[4, 8, 16, 32, 64], repeats=5)
if max(args.heights) >= args.n:
    raise SystemExit("the block must leave some rows outside it: keep --heights below --n")
n, ALPHAS = args.n, (1.0, 0.5)


def sample_size(a):
    """The s for which the block's height a is (2s/n)^(2/3)."""
    return round(n * a**1.5 / 2)


def example_1(seed, a):
    """The excess error of Y with its unseen cells set to 0, and its squared norms."""
    random, s, half = np.random.default_rng([seed, a]), sample_size(a), n // 2
    target, chances, bad = np.zeros((3, n, n))
    target[:a, :half] = random.choice([-1, 1], (a, half))
    chances[:a, :half] = 1 / (2 * s)
    chances[a:, half:] = (1 - chances.sum()) / chances[a:, half:].size
    p = theory.Distribution(chances)
    data = p.sample(target, s, seed=random)
    bad[data.rows, data.cols] = data.values
    excess = theory.excess(p, bad, target, p.norm(alpha=1), 1, theory.Truncated())
    return [excess.lower, *(p.norm(alpha)(bad) ** 2 for alpha in ALPHAS)]


# %%
# Example 2 puts a spike of height :math:`s` on a cell of chance :math:`1/s`, under the loss
# :math:`|x - y|`. Both minimisers are built by hand: a solver need not return them.


def example_2(seed, a):
    """The excess error of the tallest spike in W_1, if the sample misses its cell. Y is 0."""
    s, chances = sample_size(a), np.zeros((n, n))
    chances[0, 0], chances[1:, 1:] = 1 / s, (1 - 1 / s) / (n - 1) ** 2
    p = theory.Distribution(chances)
    missed = np.random.default_rng([seed, a]).binomial(s, chances[0, 0], 1000) == 0
    spikes = [1 / np.sqrt(norm.p[0] * norm.q[0]) for norm in map(p.norm, ALPHAS)]
    return [missed.mean() * chances[0, 0] * height for height in spikes]


(one, one_error), (two, two_error) = (
    course.mean_and_error(course.grid(example, range(args.repeats), args.heights, jobs=args.jobs))
    for example in (example_1, example_2)
)
s = np.array([sample_size(a) for a in args.heights])
floor = np.cbrt(n / s) / 8
print("         Example 1                  its r           Example 2")
print("   s/n  excess   floor    true  smooth    true  smooth")
for line in np.column_stack([s / n, one[:, 0], floor, one[:, 1:], two]):
    print(f"{line[0]:6.0f}", *(f"{value:7.3f}" for value in line[1:]))

# %%
# Smoothing puts a floor under each weight. That cuts the spike below :math:`2n`, and raises the
# memoriser's price, though not out of :math:`W_1` at these sizes.

figure, (left, middle, right) = course.panels(3, subplot_kw={"xscale": "log", "yscale": "log"})
left.plot(s / n, rates.cube_root(1, n, s), "k--", label="Theorem 2: ∛(n log n / s)")
left.errorbar(s / n, one[:, 0], one_error[:, 0], marker="o", label="bad minimiser")
left.plot(s / n, floor, "k:", label="lower bound: ∛(n/s) / 8")
left.set(title="Example 1", ylabel="excess error", ylim=(0.004, 2))
for k, name in enumerate(["true weights", "smoothed weights"]):
    middle.errorbar(s / n, one[:, 1 + k], one_error[:, 1 + k], marker="o", label=name)
    right.errorbar(s / n, two[:, k], two_error[:, k], marker="o", label=name)
middle.set(title="Example 1: the price of the minimiser", ylabel="least r with it in $W_r$")
middle.set(yscale="linear", ylim=(0, None))
right.plot(s / n, rates.square_root(1, n, s), "k--", label="Theorem 3: √(n log n / s)")
right.axhline(0.25, color="k", linestyle=":", label="lower bound: 1/4")
right.set(title="Example 2", ylabel="excess error", ylim=(0.0003, 2))
for axes in (left, middle, right):
    axes.set_xlabel("samples per row, s/n")
    axes.legend(fontsize="small", loc="upper left" if axes is middle else "lower left")
course.save(figure, args, "bad-minimisers")

# %%
# Exercises
# ---------
# 1. A cell of chance 1/10 shows 100. Find the best fit in :math:`W_1`.
# 2. Repeat with smoothed weights.

spike = cm.Observations.from_dense([[100, None], [None, 0]])
rare = theory.Distribution([[0.1, 0], [0, 0.9]])
first = theory.erm(spike, rare.norm(alpha=1), 1, cm.Absolute())
second = theory.erm(spike, rare.norm(alpha=0.5), 1, cm.Absolute())
print("exercise 1:", cm.check(first, np.zeros(first.shape)).verdict)  # replace the zeros
print("exercise 2:", cm.check(second, np.zeros(second.shape)).verdict)
