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
from convexmc.problem.norms import NORMS, WeightedTraceNorm, named_norm, takes_alpha
from convexmc.problem.observations import Observations
from convexmc.problem.threshold import lam_max
from convexmc.program.functions import Fit
from convexmc.program.losses.base import Loss
from convexmc.program.losses.margin import Logistic
from convexmc.program.losses.poisson import Poisson
from convexmc.program.losses.residual import Squared
from convexmc.program.losses.softmax import Softmax
from convexmc.program.minimisers import minimisers
from convexmc.testing.kinds import PLANTINGS
from convexmc.testing.models import MODELS, has_minimiser, model_options
from convexmc.testing.planted import FORMS
from convexmc.testing.situations import SITUATIONS

Filter: TypeAlias = str | Sequence[str] | None

#: The names that each filter takes.
CHOICES = {
    "norm": (*NORMS,),
    "loss": (*LOSSES, "bycolumn", "softmax"),
    "form": FORMS,
    "model": MODELS,
    "kind": ("completion", *dict.fromkeys(own.kind for own in PLANTINGS.values())),
}
# What a filter that is left out selects. It never grows, lest a user's passing tests start to fail.
_USUAL = {
    "norm": ("trace", "weighted", "max"),
    "loss": ("squared", "absolute", "huber", "quantile", "hinge", "logistic", "softmax"),
    "form": FORMS,
    "model": ("plain",),
    "kind": ("completion",),
}
# A planting's lam is a share of loss(0)/‖X‖, its radius of ‖X‖, and its budget of loss(0).
_LAM, _RADIUS, _BUDGET = 0.1, 0.7, 0.05
_SLACK = 1e-12  # of a planting's exact fit, since its values are rounded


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
    norm: Filter = None,
    loss: Filter = None,
    form: Filter = None,
    model: Filter = None,
    kind: Filter = None,
) -> list[Case]:
    """The cases for `pytest.mark.parametrize`. Each filter is a name, several, "all" or None.

    `CHOICES` has the names. None is the usual ones: the "trace", "weighted" and "max" norms, every
    loss but "poisson" and "bycolumn", every form, the "plain" model, which has no effects,
    features or bounds, and the kind "completion". Only that kind has a choice of model, and only
    another has the softmax. A case is the same whichever filters chose it.
    """
    filters = {"norm": norm, "loss": loss, "form": form, "model": model, "kind": kind}
    norms, losses, forms, models, kinds = map(_chosen, filters, filters.values())
    cases = [
        Case("-".join(names).removesuffix("-plain"), names[0], SITUATIONS[names[0]].about, problem)
        for names in itertools.product(SITUATIONS, norms, losses, forms, models)
        if "completion" in kinds and (problem := _pose(*names)) is not None
    ]
    cases += [
        Case(f"{name}-{norm}-{own.loss}-{form}", name, own.about, _pose_planted(name, norm, form))
        for (name, own), norm, form in itertools.product(PLANTINGS.items(), norms, forms)
        if own.kind in kinds and own.loss in losses and not takes_alpha(norm)
    ]
    if not cases:  # pytest would skip an empty list, and the run would look green
        given = (f"{key}={names!r}" for key, names in filters.items() if names is not None)
        raise ValueError(f"no case has {' and '.join(given)}")
    return cases


def _chosen(key: str, given: Filter) -> list[str]:
    given = _USUAL[key] if given is None else given
    known, names = CHOICES[key], given if isinstance(given, list | tuple | set) else [given]
    for name in names:
        if not isinstance(name, str) or name not in (*known, "all"):
            raise ValueError(f"unknown {key} {name!r}; choose from {', '.join(known)}")
    return [name for name in known if name in names or "all" in names]


def seeded(situation: str) -> np.random.Generator:
    """The random numbers of a situation, which depend only on its name."""
    return np.random.default_rng(zlib.crc32(situation.encode()))


def _pose(name: str, norm_name: str, loss_name: str, form: str, model: str) -> Problem | None:
    """The problem of that name, or None if the combination has no meaning."""
    situation = SITUATIONS[name]
    limits = situation.norms, situation.losses, situation.forms, situation.models
    names = norm_name, loss_name, form, model
    suits = all(not only or one in only for one, only in zip(names, limits, strict=True))
    if not suits or loss_name == "softmax":
        return None
    random = seeded(name)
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


def _pose_planted(name: str, norm_name: str, form: str) -> Problem:
    """The problem of that name, for a situation in `PLANTINGS`."""
    planted = PLANTINGS[name].build(seeded(name))
    norm, loss = NORMS[norm_name](), Softmax() if PLANTINGS[name].loss == "softmax" else Squared()
    exact = MinNorm(planted.data, norm, 0.0, loss, slack=_SLACK, **planted.options)
    if form == "exact":
        return exact
    u, values, vt = np.linalg.svd(planted.matrix, full_matrices=False)
    size, most = (
        norm.of_factors(*(abs(side) * values**0.5 for side in (u, vt.T))),
        exact.loss_at_zero,
    )
    if form == "penalized":
        return Penalized(planted.data, norm, _LAM * most / size, loss, **planted.options)
    if form == "ball":
        return NormBall(planted.data, norm, _RADIUS * size, loss, **planted.options)
    return MinNorm(planted.data, norm, _BUDGET * most, loss, **planted.options)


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
