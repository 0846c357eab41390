r"""
13. One-bit completion
======================

We see only signs, which are positive with chance :math:`1/(1 + e^{-M_{ij}})`. Davenport, Plan, van
den Berg and Wootters maximise the likelihood, with every cell bounded:

.. math::

   \min \sum_t \log\big(1 + e^{-y_t X_{i_t j_t}}\big) \quad\text{subject to}\quad
   \|X\|_{\mathrm{tr}} \le \alpha \sqrt{rnm},\ |X_{ij}| \le \alpha
"""

# sphinx_gallery_thumbnail_path = "figures/one-bit.png"
import numpy as np
from scipy.special import expit

import convexmc as cm
from convexmc import course, theory

args = course.flags(__doc__, n=40, samples=[10, 20, 40, 80], repeats=3)
ALPHA = 2.0
NAMES = ["trace norm", "trace norm and bounds", "max norm"]


def errors(seed, per_row):
    random, n = np.random.default_rng([seed, per_row]), args.n
    truth = ALPHA * np.outer(*random.choice([-1, 1], (2, n)))
    chances = theory.Distribution.uniform((n, n)).sample(expit(truth), per_row * n, seed=random)
    bits = chances.with_values(np.sign(chances.values - random.random(len(chances))))
    problems = [
        cm.NormBall(bits, cm.TraceNorm(), ALPHA * n, cm.Logistic()),  # the rank r is 1
        cm.NormBall(bits, cm.TraceNorm(), ALPHA * n, cm.Logistic(), bounds=(-ALPHA, ALPHA)),
        cm.NormBall(bits, cm.MaxNorm(), ALPHA, cm.Logistic()),
    ]
    fits = [cm.solve(problem, tol=1e-3).to_dense() for problem in problems]
    return [(np.mean((x - truth) ** 2) / ALPHA**2, np.abs(x).max()) for x in fits]


draws = course.grid(errors, range(args.repeats), args.samples, jobs=args.jobs)
mean, error = course.mean_and_error(draws)

# %%
# Where signs agree, the likelihood pushes a cell towards infinity. Bounds stop that overconfidence,
# though they hardly change the mean error. A max-norm ball bounds every cell by itself.

figure, row = course.panels(2)
for k, (axes, title) in enumerate(zip(row, ["relative squared error", "largest |X|"], strict=True)):
    for name, values, widths in zip(NAMES, mean[..., k].T, error[..., k].T, strict=True):
        print(f"{title:23}{name:22}", *(f"{value:.3f}" for value in values))
        axes.errorbar(args.samples, values, widths, marker="o", capsize=3, label=name)
    axes.set(xlabel="signs per row, s/n", ylabel=title, ylim=(0, None))
    course.log_ticks(axes, args.samples)
row[0].legend()
course.save(figure, args, "one-bit")

# %%
# Exercises
# ---------
# 1. The ball is wide, and each cell is seen once. Where does the likelihood push it?
# 2. One cell is positive three times in four, and another always. Estimate both.

once = cm.Observations.from_dense([[1, -1], [1, None]])
first = cm.NormBall(once, cm.TraceNorm(), 10, cm.Logistic(), bounds=(-1, 1))
often = cm.Observations([0] * 6, [0, 0, 0, 0, 1, 1], [1, 1, 1, -1, 1, 1])
second = cm.NormBall(often, cm.TraceNorm(), 10, cm.Logistic(), bounds=(-2, 2))
print("exercise 1:", cm.check(first, np.zeros(first.shape)).verdict)  # replace the zeros
print("exercise 2:", cm.check(second, np.zeros(second.shape)).verdict)
