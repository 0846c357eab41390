r"""
15. A policy's effect is a hole
===============================

California taxed tobacco from 1989, under Proposition 99. What would it have sold otherwise? Athey
et al. hide the treated cells and complete the panel, with free state and year effects:

.. math::

   \min_{X, a, b} \tfrac12 \sum_{it \text{ untreated}} (X_{it} + a_i + b_t - Y_{it})^2
   + \lambda \|X\|_{\mathrm{tr}}

Pass the data of Abadie, Diamond and Hainmueller as ``--panel``. Without it we make up a panel whose
true effect is −20.
"""

# sphinx_gallery_thumbnail_path = "figures/panel.png"
import numpy as np
import pandas as pd

import convexmc as cm
from convexmc import course

args = course.flags(__doc__, panel=None, lams=[10_000.0, 100.0, 30.0, 10.0, 3.0], placebos=12)
random = np.random.default_rng(0)
if args.panel:
    frame = pd.read_csv(args.panel, sep=None, engine="python", encoding="utf-8-sig")
    if frame.shape[1] != 4 or set(frame.iloc[:, 3]) != {0, 1}:
        raise SystemExit("--panel needs four columns: state, year, outcome, and treated as 0 or 1")
    state, year, *rest = frame.columns
    sales, marks = (frame.pivot(index=state, columns=year, values=name) for name in rest)
    years, y, treated = sales.columns, sales.to_numpy(float), marks.to_numpy() == 1
else:
    years, slopes = np.arange(1970, 2001), np.append(-1, random.normal(size=38))
    treated = np.outer(np.arange(39) == 0, years >= 1989)
    trends = np.outer(slopes - 1, years - 1985)
    y = random.normal(120, 15, (39, 1)) + trends + random.normal(0, 2, trends.shape) - 20 * treated


# %%
# The effect is what was observed, less what the completion predicts. A placebo hides the same years
# of an untreated state, which shows the method's error and chooses :math:`\lambda`.


def predicted(hidden, lam):
    data = cm.Observations.from_dense(np.where(hidden | treated, np.nan, y))
    return cm.solve(cm.Penalized(data, cm.TraceNorm(), lam, effects=cm.Effects())).to_dense()


def placebo(state, lam):
    """The estimated effect on a state that was never treated, which ought to be 0."""
    hidden = np.outer(np.arange(len(y)) == state, treated.any(axis=0))
    return np.nanmean((y - predicted(hidden, lam))[hidden])


controls = random.permutation(np.flatnonzero(~treated.any(axis=1)))[: args.placebos]
placebos = course.grid(placebo, controls, args.lams, jobs=args.jobs)
fits = [predicted(treated, lam) for lam in args.lams]
effects = [np.nanmean((y - fit)[treated]) for fit in fits]
for lam, effect, misses in zip(args.lams, effects, placebos.T, strict=True):
    print(f"lam {lam:6g}: effect {effect:.2f}; placebos miss 0 by {course.rmse(misses):.2f}")

# %%
# A huge :math:`\lambda` gives :math:`X = 0`: difference in differences, which assumes parallel
# trends. The proof covers the optimum, not the causal claim; the placebos test that.

figure, axes = course.panels(1)
rows, chosen = treated.any(axis=1), np.argmin(np.mean(placebos**2, axis=0))
axes.plot(years, y[rows].mean(0), "k", label="observed")
for k, style in (np.argmax(args.lams), ":"), (chosen, "--"):
    axes.plot(years, fits[k][rows].mean(0), style, label=f"untreated, lam = {args.lams[k]:g}")
axes.axvline(years[treated.any(axis=0)][0], color="grey", linewidth=0.8)
axes.set(xlabel="year", ylabel="outcome in the treated state")
axes.legend()
course.save(figure, args, "panel")

# %%
# Exercises
# ---------
# 1. Find effects that fit these three cells with :math:`X = 0`. What fills the hole?
# 2. With every cell seen, remove the row and column means, and threshold what is left.

first, second = (
    cm.Penalized(cm.Observations.from_dense(table), cm.TraceNorm(), 1, effects=cm.Effects())
    for table in ([[1, 2], [3, None]], [[5, 3, 1], [4, 2, 1], [1, 1, 5]])
)
for number, problem in enumerate((first, second), 1):
    n, m = problem.shape
    x, a, b = np.zeros((n, m)), np.zeros(n), np.zeros(m)  # replace the zeros
    print(f"exercise {number}:", cm.check(problem, x, effects={"rows": a, "cols": b}).verdict)
