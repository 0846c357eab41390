r"""
2. Rates, and the race
======================

Subgradient descent, proximal gradient (soft-impute) and its accelerated form have worst-case
errors of :math:`1/\sqrt k`, :math:`1/k` and :math:`1/k^2` after :math:`k` steps. The last two
threshold singular values:

.. math::

   X \leftarrow \operatorname{svt}\big(X - \nabla \mathrm{loss}(X),\ \lambda\big), \qquad
   \operatorname{svt}(U \Sigma V^\top, \lambda) = U (\Sigma - \lambda)_+ V^\top

We measure each iterate's true error against a proven optimum. Use a quiet machine.
"""

# sphinx_gallery_thumbnail_path = "figures/race-trace-penalized.png"
import numpy as np

import convexmc as cm
from convexmc import course, theory

args = course.flags(__doc__, n=60, seconds=1.0, steps=3000)
signal, uniform = theory.random_signal(args.n), theory.Distribution.uniform((args.n, args.n))
clean, noisy = (uniform.sample(signal, round(0.3 * args.n**2), noise) for noise in (0.0, 0.5))
trace, gamma = cm.TraceNorm(), cm.MaxNorm()
problems = {
    "trace norm, penalised": cm.Penalized(noisy, trace, 0.1 * cm.lam_max(noisy, trace)),
    "trace norm, exact": cm.MinNorm(clean, trace),
    "max norm, penalised": cm.Penalized(noisy, gamma, 0.2 * cm.lam_max(noisy, gamma)),
    "max norm, ball": cm.NormBall(noisy, gamma, np.sqrt(2)),
}
optima = {title: cm.solve(problem, tol=1e-8) for title, problem in problems.items()}
NAMES = [name for name in cm.SOLVERS if name not in ("sdp", "interior")]  # the first-order ones


def draw(axes, solver, x, run):
    """The least error so far: the excess objective, or the violation of the constraint."""
    errors = np.minimum.accumulate([point.error for point in run.points])
    axes.loglog(x, errors, ".-", ms=3, color=f"C{NAMES.index(solver)}", label=solver)
    axes.set(ylabel="true relative error", ylim=(1e-7, 2))
    return errors


def race(axes, title):
    """Every solver that takes the problem, for --seconds each."""
    for solver in NAMES:
        try:
            cm.SOLVERS[solver].require(problems[title])
        except ValueError:
            continue
        steps, run = course.race(optima[title], solver, args.steps, args.seconds)
        error = draw(axes, solver, run.seconds, run)[-1]
        print(
            f"{title:22} {solver:12} {error:7.1e} in {steps[-1]:4} steps, {run.seconds[-1]:.2f} s"
        )
    axes.set(title=title, xlabel="seconds")


# %%
# Each dotted line is the lowest of its slope that bounds its method. These are worst cases.
# A step of the default solvers includes a run of L-BFGS, so we compare those by time.

figure, (left, right) = course.panels(2)
figure.set_size_inches(9.5, 4)
RATES = {"subgradient": (0.5, "1/√k"), "soft-impute": (1, "1/k"), "accelerated": (2, "1/k²")}
last = {}
for solver, (power, name) in RATES.items():
    k, run = course.race(optima["trace norm, penalised"], solver, args.steps, np.inf)
    errors = draw(left, solver, k, run)
    line, last[solver] = np.max(errors * k**power) / k**power, errors[-1]
    left.plot(k, line, ":", color=left.lines[-1].get_color())
    left.annotate(f" {name}", (k[-1], line[-1]), color=left.lines[-1].get_color(), va="center")
left.set(title="the textbook rates", xlabel="steps, k", xlim=(1, 4 * args.steps))
race(right, "trace norm, penalised")
right.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
course.save(figure, args, "race-trace-penalized")

# %%
# The method called "svt" cannot reach 0, because it solves a slightly different problem.

figure, row = course.panels(3)
for axes, title in zip(row, list(problems)[1:], strict=True):
    race(axes, title)
    axes.legend(fontsize="small", loc="lower left")
course.save(figure, args, "race-others")

# %%
# Exercises
# ---------
# 1. With every cell seen, one step is enough. Take it.
# 2. Write soft-impute. How many steps does ``check`` need to say "optimal"?

first = cm.Penalized(cm.Observations.from_dense([[5, 3, 1], [4, 2, 1], [1, 1, 5]]), trace, 1)
second = cm.Penalized(cm.Observations.from_dense([[5, 3, None], [4, None, 1]]), trace, 1)
print("exercise 1:", cm.check(first, np.zeros(first.shape)).verdict)  # replace the zeros
print("exercise 2:", cm.check(second, np.zeros(second.shape)).verdict)
