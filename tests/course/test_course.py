import sys

import numpy as np
import pytest
from matplotlib.figure import Figure

import convexmc as cm
from convexmc import course


def flags(monkeypatch, text, *args, **defaults):
    monkeypatch.setattr(sys, "argv", ["lesson", *text.split()])
    return course.flags("", *args, **defaults)


def test_a_flag_overrides_the_papers_size(monkeypatch):
    args = flags(monkeypatch, "--full --repeats 3", {"n": 200, "repeats": 100}, n=10, repeats=2)
    assert (args.n, args.repeats) == (200, 3)


@pytest.mark.parametrize(("kind", "mark"), [("png", b"PNG"), ("svg", b"<svg"), ("pdf", b"%PDF")])
def test_a_figure_is_saved_in_the_format_asked_for(monkeypatch, tmp_path, kind, mark):
    monkeypatch.chdir(tmp_path)
    course.save(Figure(), flags(monkeypatch, f"--format {kind} --out slides"), "empty")
    assert mark in (tmp_path / "slides" / f"empty.{kind}").read_bytes()


def test_a_single_draw_has_no_standard_error():
    assert np.isnan(course.mean_and_error(np.ones((1, 2)))[1]).all()
    assert course.mean_and_error(np.array([1.0, 3.0])) == pytest.approx((2, 1))


def test_a_power_law_crosses_its_target_exactly_and_is_never_extrapolated():
    assert course.crossing([1, 100], [1, 0.1], 0.5) == pytest.approx(4)
    assert np.isnan(course.crossing([1, 100], [1, 0.1], 0.05))


def test_a_search_gets_past_one_worse_fit_and_stops_at_two():
    assert course.until_worse([5, 6, 4, 7, 8, 0], float) == 4


def test_a_race_gives_the_true_error_of_each_step_that_it_judges():
    table = np.array([[5.0, 3, np.nan], [4, np.nan, 1], [np.nan, 1, 5]])
    best = cm.solve(cm.Penalized(cm.Observations.from_dense(table), cm.TraceNorm(), 0.5), tol=1e-9)
    x, objectives = np.zeros((3, 3)), []
    for _ in range(12):
        u, s, vt = np.linalg.svd(np.where(np.isnan(table), x, table))
        x = u * (s := np.maximum(s - 0.5, 0)) @ vt
        objectives.append(np.nansum((x - table) ** 2) / 2 + 0.5 * s.sum())
    steps, run = course.race(best, "soft-impute", steps=12, seconds=600)
    assert (steps[0], steps[-1]) == (1, 12)
    expected = 1 - best.objective / np.array(objectives)[steps - 1]
    assert run.excess[:, 1] == pytest.approx(expected, abs=1e-8)
