"""The conformance suite: each situation, posed with every norm, loss and form that suits it."""

from __future__ import annotations

import itertools
import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from convexmc.problem.best_fit import best_fit
from convexmc.problem.forms import MinNorm, NormBall, Penalized, Problem
from convexmc.problem.losses import LOSSES
from convexmc.problem.norms import NORMS, WeightedTraceNorm, named_norm
from convexmc.solvers.paths import lam_max
from convexmc.testing.planted import FORMS
from convexmc.testing.situations import SITUATIONS


@dataclass(frozen=True, eq=False, repr=False)
class Case:
    """One problem of the suite. `name` is its situation, norm, loss and form, joined by hyphens."""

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
    norm: str | Sequence[str] | None = None,
    loss: str | Sequence[str] | None = None,
    form: str | Sequence[str] | None = None,
) -> list[Case]:
    """The cases for `pytest.mark.parametrize`. Each filter is a name, several, or None for all.

    Norms are "trace", "weighted" and "max"; losses are the keys of `convexmc.LOSSES`; forms are
    "penalized", "ball", "budget" and "exact", the last two both `MinNorm`. A case is the same
    whichever filters chose it.
    """
    chosen = (
        _chosen("norm", norm, NORMS),
        _chosen("loss", loss, LOSSES),
        _chosen("form", form, FORMS),
    )
    cases = [
        Case("-".join(names), names[0], SITUATIONS[names[0]].about, problem)
        for names in itertools.product(SITUATIONS, *chosen)
        if (problem := _pose(*names)) is not None
    ]
    if not cases:  # pytest would skip an empty list, and the run would look green
        raise ValueError(f"no case has norm={norm!r}, loss={loss!r} and form={form!r}")
    return cases


def _chosen(kind: str, given: str | Sequence[str] | None, known: Collection[str]) -> list[str]:
    names = given if isinstance(given, list | tuple | set) else known if given is None else [given]
    for name in names:
        if not isinstance(name, str) or name not in known:
            raise ValueError(f"unknown {kind} {name!r}; choose from {', '.join(known)}")
    return [name for name in known if name in names]


def _pose(name: str, norm_name: str, loss_name: str, form: str) -> Problem | None:
    """The problem of that name, or None if the combination has no meaning."""
    situation, loss = SITUATIONS[name], LOSSES[loss_name]()
    limits = (norm_name, situation.norms), (loss_name, situation.losses), (form, situation.forms)
    usable = loss.estimates or situation.labels
    if not usable or any(only and one not in only for one, only in limits):
        return None
    data = situation.data(np.random.default_rng(zlib.crc32(name.encode())))
    if loss.takes_labels:
        data = data.with_values(np.where(data.values < 0, -1, 1))
    elif not loss.estimates:  # counts
        data = data.with_values(np.exp(1 + data.values / np.abs(data.values).mean()).round())
    elif rescaled := loss.rescaled(4 / float(np.abs(data.values).mean())):
        loss = rescaled[0]  # Huber's delta, such that residuals fall on both sides of it
    norm, fit = named_norm(norm_name, data), best_fit(data, loss)
    if form == "exact":
        first, cell = data.cells.groups
        agreeing = data.with_values(data.values[first][cell])
        return MinNorm(agreeing, norm, 0.0, loss) if fit.attained else None

    # For the max norm these weights give a close upper bound on lam_max, with no iteration.
    top = lam_max(data, norm if norm.fixed else WeightedTraceNorm.empirical(data, 1), loss)
    penalized = Penalized(data, norm, situation.lam * top, loss)
    if form == "penalized":
        return penalized
    most = penalized.loss_at_zero
    if form == "ball":
        return NormBall(data, norm, situation.radius * most / top, loss)
    least = penalized.total_loss(fit.nearest(np.zeros(len(data))))
    return MinNorm(data, norm, least + situation.budget * (most - least), loss)
