r"""
11. How many samples
====================

Let :math:`Y = M + Z`, with :math:`\operatorname{tc} = \|M\|_{\mathrm{tr}}^2/nm` and
:math:`\operatorname{mc} = \|M\|_{\max}^2`. The talk promises excess absolute error
:math:`\varepsilon` from

.. math::

   s \propto \operatorname{tc} \cdot (n + m) \log n / \varepsilon^2 \quad\text{(trace norm)},
   \qquad s \propto \operatorname{mc} \cdot (n + m) / \varepsilon^2 \quad\text{(max norm)}

samples. We draw uniformly, with fresh Gaussian noise. Flat signals have factors of signs; spiky
ones have Gaussian factors, and a larger mc.
"""

# sphinx_gallery_thumbnail_path = "figures/sample-sizes.png"
import itertools

import numpy as np
from scipy.stats import foldnorm

import convexmc as cm
from convexmc import course, theory
from convexmc.theory import rates

args = course.flags(__doc__, sizes=[30, 60], ranks=[1, 4], multiples=[1, 4, 12], repeats=2)
if max(args.ranks) > min(args.sizes):
    raise SystemExit("a rank cannot exceed the size: keep --ranks at most --sizes")
NOISE, EPSILON = 0.5, 0.1
cases = list(itertools.product(["flat", "spiky"], args.sizes, args.ranks))


def signal(kind, n, rank):
    u, v = np.random.default_rng([n, rank]).choice([-1, 1], (2, n, rank))
    return u @ v.T / np.sqrt(rank) if kind == "flat" else theory.random_signal(n, rank)


signals = [signal(*case) for case in cases]
n, rank = np.array([case[1:] for case in cases]).T
tc, mc = np.array([(theory.tc(m), theory.mc(m)) for m in signals]).T
sizes = rank[:, None] * [(np.mean(m**2), np.max(m**2)) for m in signals]
print("tc/(rank·mean M²), mc/(rank·max M²): at most", (np.c_[tc, mc] / sizes).max(0).round(4))
ESTIMATORS = [
    (cm.TraceNorm(), tc, cm.Absolute()),
    (cm.MaxNorm(), mc, cm.Absolute()),
    (cm.MaxNorm(), mc, cm.Squared()),
]
samples = np.array([np.outer(2 * n * r, args.multiples) for _, r, _ in ESTIMATORS]).astype(int)


# %%
# Each estimator is the best fit among the matrices that are no more complex than :math:`M`. The
# noise is known, so its expected error has a closed form.


def excess(seed, k, case, j):
    """The expected error of estimator k on a new noisy sample, less that of M itself."""
    m, (norm, r, loss) = signals[case], ESTIMATORS[k]
    data = theory.Distribution.uniform(m.shape).sample(m, samples[k, case, j], NOISE, seed)
    miss = np.abs(cm.solve(theory.erm(data, norm, r[case], loss), tol=course.LOOSE).to_dense() - m)
    if loss == cm.Squared():
        return np.mean(miss**2)
    return NOISE * (foldnorm.mean(miss / NOISE).mean() - foldnorm.mean(0))


mean = course.grid(excess, range(args.repeats), *map(range, samples.shape), jobs=args.jobs).mean(0)

# %%
# If a formula has the right shape, dividing by it brings the curves together. Each is a worst
# case: independent noise lets the error fall faster than the dashed :math:`1/\sqrt s`.
# The talk's third formula, for squared error, has the rank for mc, and so needs flat signals.

formulas = {
    "trace norm, absolute": rates.trace_norm_samples(tc, n, n, EPSILON),
    "max norm, absolute": rates.max_norm_samples(mc, n, n, EPSILON),
    "max norm, squared": rates.max_norm_squared_samples(rank, n, n, EPSILON, NOISE**2),
}
figure, row = course.panels(3, sharex=True, sharey=True)
shares = np.zeros((3, len(cases)))
for k, (axes, (title, promised)) in enumerate(zip(row, formulas.items(), strict=True)):
    for c, (kind, *_) in enumerate(cases):
        shares[k, c] = course.crossing(samples[k, c], mean[k, c], EPSILON) / promised[c]
        style = {"color": f"C{int(kind == 'spiky')}", "label": kind if c in (0, len(n) - 1) else ""}
        axes.plot(samples[k, c] / promised[c], mean[k, c], ".-", linewidth=0.8, **style)
    axes.set(title=title, xlabel=f"s / the formula at ε = {EPSILON}")
    course.log_ticks(axes, [0.003, 0.01, 0.03, 0.1, 0.3], [0.01, 0.03, 0.1, 0.3])
    slope = np.polyfit(np.log(args.multiples), np.log(mean[k].T), 1)[0].mean()
    print(f"{title}: the excess falls as s^{slope:.2f}")
for axes in row[:2]:
    axes.axline((0.01, 0.2), (0.04, 0.1), color="k", linestyle="--", label="slope −½")
row[0].set_ylabel("excess error")
row[0].legend()
print(f"signal   n rank    tc     mc   samples for ε = {EPSILON}, as a share of each formula")
for c, (kind, size, r) in enumerate(cases):
    print(f"{kind:6}{size:4}{r:5}{tc[c]:6.2f}{mc[c]:7.2f}", *(f"{v:8.3f}" for v in shares[:, c]))
course.save(figure, args, "sample-sizes")

# %%
# Exercises
# ---------
# 1. Find the nearest matrix with :math:`\operatorname{tc} \le 1`.
# 2. Two cells are seen three times each. Minimise the absolute error with
#    :math:`\operatorname{mc} \le 9`.

first = theory.erm(cm.Observations.from_dense([[3, 1], [1, 3]]), cm.TraceNorm(), 1)
thrice = cm.Observations([0] * 6, [0, 0, 0, 1, 1, 1], [1, 2, 9, 5, 6, 7])
second = theory.erm(thrice, cm.MaxNorm(), 9, cm.Absolute())
print("exercise 1:", cm.check(first, np.zeros(first.shape)).verdict)  # replace the zeros
print("exercise 2:", cm.check(second, np.zeros(second.shape)).verdict)
