"""The conformance suite: each situation, with every norm, loss, form and model that suits it."""

from __future__ import annotations

import itertools
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from convexmc.linalg.arrays import Vector
from convexmc.problem.features import Features
from convexmc.problem.forms import MinNorm, NormBall, Penalized, Problem
from convexmc.problem.losses import LOSSES, ByColumn
from convexmc.problem.norms import NORMS, WeightedTraceNorm, named_norm
from convexmc.problem.observations import Observations
from convexmc.problem.paths import lam_max
from convexmc.program.functions import Fit
from convexmc.program.losses.base import Loss
from convexmc.program.losses.margin import Logistic
from convexmc.program.losses.poisson import Poisson
from convexmc.program.losses.residual import Squared
from convexmc.program.minimisers import minimisers
from convexmc.testing.models import MODELS, has_minimiser, model_options
from convexmc.testing.planted import FORMS
from convexmc.testing.situations import SITUATIONS

Filter: TypeAlias = str | Sequence[str] | None

#: The names that each filter takes.
CHOICES = {"norm": (*NORMS,), "loss": (*LOSSES, "bycolumn"), "form": FORMS, "model": MODELS}
# What a filter that is left out selects. It never grows, lest a user's passing tests start to fail.
_USUAL = {
    "norm": ("trace", "weighted", "max"),
    "loss": ("squared", "absolute", "huber", "quantile", "hinge", "logistic"),
    "form": FORMS,
    "model": ("plain",),
}


@dataclass(frozen=True, eq=False, repr=False)
class Case:
    """One problem of the suite.

    `name` is its situation, norm, loss, form and any model but "plain", joined by hyphens.
    """

    name: str
    situation: str
    about: str
    problem: Problem

    @property
    def __name__(self) -> str:
        """What pytest takes as the id of a parameter."""
        return self.name

    def __repr__(self) -> str:
        return self.name


def conformance_suite(
    norm: Filter = None, loss: Filter = None, form: Filter = None, model: Filter = None
) -> list[Case]:
    """The cases for `pytest.mark.parametrize`. Each filter is a name, several, "all" or None.

    `CHOICES` has the names. None is the usual ones: the "trace", "weighted" and "max" norms, every
    loss but "poisson" and "bycolumn", every form, and the "plain" model, which has no effects,
    features or bounds. A case is the same whichever filters chose it.
    """
    filters = {"norm": norm, "loss": loss, "form": form, "model": model}
    cases = [
        Case("-".join(names).removesuffix("-plain"), names[0], SITUATIONS[names[0]].about, problem)
        for names in itertools.product(SITUATIONS, *map(_chosen, filters, filters.values()))
        if (problem := _pose(*names)) is not None
    ]
    if not cases:  # pytest would skip an empty list, and the run would look green
        given = (f"{kind}={names!r}" for kind, names in filters.items() if names is not None)
        raise ValueError(f"no case has {' and '.join(given)}")
    return cases


def _chosen(kind: str, given: Filter) -> list[str]:
    given = _USUAL[kind] if given is None else given
    known, names = CHOICES[kind], given if isinstance(given, list | tuple | set) else [given]
    for name in names:
        if not isinstance(name, str) or name not in (*known, "all"):
            raise ValueError(f"unknown {kind} {name!r}; choose from {', '.join(known)}")
    return [name for name in known if name in names or "all" in names]


def _pose(name: str, norm_name: str, loss_name: str, form: str, model: str) -> Problem | None:
    """The problem of that name, or None if the combination has no meaning."""
    situation = SITUATIONS[name]
    limits = situation.norms, situation.losses, situation.forms, situation.models
    names = norm_name, loss_name, form, model
    if any(only and one not in only for one, only in zip(names, limits, strict=True)):
        return None
    random = np.random.default_rng(zlib.crc32(name.encode()))
    data, loss = _for_loss(situation.data(random), loss_name)
    if not (loss.estimates or situation.labels):
        return None
    if form == "exact":
        first, cell = data.cells.groups
        data = data.with_values(data.values[first][cell])
    fit = Fit(loss.tied_to(data), data.values, data.weights)
    best = minimisers(fit, data.cells.groups)
    if (form == "exact" and best.unattained.size) or not has_minimiser(model, data, fit):
        return None
    if form == "exact" and model == "covariates" and len(first) < len(data):
        return None  # no proof covers an exact fit of repeated cells through covariates
    options = model_options(model, data, fit, form in ("budget", "exact"), random)
    lines = _lines_of_x(data, features := options.get("features"))
    norm = named_norm(norm_name, lines)
    if form == "exact":
        return MinNorm(data, norm, 0.0, loss, **options)

    # For the max norm these weights give a close upper bound on lam_max, with no iteration.
    fixed = norm if norm.fixed else WeightedTraceNorm.empirical(lines, 1)
    top, most = lam_max(data, fixed, loss, features=features), fit.value(0 * data.values)
    if form == "penalized":
        return Penalized(data, norm, situation.lam * top, loss, **options)
    if form == "ball":
        return NormBall(data, norm, situation.radius * most / top, loss, **options)
    least = fit.value(best.ranges.nearest(np.zeros(len(data))))
    return MinNorm(data, norm, least + situation.budget * (most - least), loss, **options)


def _for_loss(data: Observations, name: str) -> tuple[Observations, Loss]:
    """The loss of that name, and the data with values that suit it."""
    size = float(np.abs(data.values).mean())

    def values(loss: Loss) -> Vector:
        if loss.takes_labels:
            return np.where(data.values < 0, -1.0, 1.0)
        return data.values if loss.estimates else np.exp(1 + data.values / size).round()  # counts

    if name not in LOSSES:
        kinds = Squared(), Logistic(), Poisson()
        mixed = np.choose(data.cols % len(kinds), [*map(values, kinds)])
        return data.with_values(mixed), ByColumn(
            kinds[j % len(kinds)] for j in range(data.shape[1])
        )
    loss = LOSSES[name]()
    if loss.estimates and (rescaled := loss.rescaled(4 / size)):
        loss = rescaled[0]  # Huber's delta, such that residuals fall on both sides of it
    return data.with_values(values(loss)), loss


def _lines_of_x(data: Observations, features: Features | None) -> Observations:
    """Observations in the shape of X that load its lines as the data do, for a norm's weights."""
    if features is None:
        return data
    loads = np.outer(*features.through(data.cells).loads(data.weights))
    rows, cols = np.nonzero(loads)
    return Observations(rows, cols, np.zeros(len(rows)), loads.shape, loads[rows, cols])
