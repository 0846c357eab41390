"""Each lesson runs at a tiny size and shows its finding, and its exercises can be solved."""

import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib import pyplot

from convexmc import course
from convexmc.testing import assert_optimal

EXAMPLES = Path(__file__).parents[2] / "examples"
ANSWERS = runpy.run_path(str(EXAMPLES / "answers.py"))


@pytest.fixture
def lesson(monkeypatch, capsys):
    """Run a lesson, check its exercises, and return its variables."""
    figures = []  # rendering them would take longer than the lessons do
    monkeypatch.setattr(course, "save", lambda figure, args, name: figures.append(figure))

    def run(number, flags=""):
        (script,) = EXAMPLES.glob(f"lesson{number:02}_*.py")
        monkeypatch.setattr(sys, "argv", [script.name, *flags.split(), "--jobs", "1"])
        found = SimpleNamespace(**runpy.run_path(str(script)))
        assert figures
        assert all(axes.has_data() for figure in figures for axes in figure.axes)
        for k, line in enumerate(capsys.readouterr().out.splitlines()[-2:], 1):
            assert line in (f"exercise {k}: suboptimal", f"exercise {k}: infeasible")
        problems = found.first, found.second
        for problem, answer in zip(problems, ANSWERS[f"lesson{number:02}"](*problems), strict=True):
            given = answer if isinstance(answer, dict) else {"candidate": answer}
            assert_optimal(problem, **given)
        return found

    pyplot.switch_backend("agg")
    yield run
    pyplot.close("all")


def test_the_sdp_the_factors_and_the_dual_agree_on_three_different_completions(lesson):
    holes, sdp, factors, dual = np.transpose(lesson(1).found)
    assert holes == pytest.approx([1 / 4, 17 / 28, 1], abs=1e-3)
    assert factors == pytest.approx(sdp, rel=1e-5)
    assert dual == pytest.approx(sdp, rel=1e-5)


def test_in_the_race_the_faster_rate_wins(lesson):
    error = lesson(2, "--n 6 --steps 100 --seconds 0").last
    assert error["accelerated"] < error["soft-impute"] < error["subgradient"]


def test_with_two_blocks_only_the_trace_norm_gets_worse_as_n_grows(lesson):
    small, large = lesson(3, "--sizes 30 200 --samples 32 --repeats 4").mean[:, 0]
    assert (large > small).tolist() == [True, False, False, False]
    assert large[0] > 1.5 * small[0]
    assert large[0] > 1.5 * max(large[1:])


def test_the_bad_minimisers_have_their_expected_errors_and_smoothing_tames_them(lesson):
    found = lesson(4, "--n 64 --heights 4 16")
    s, one, two = found.s, found.one, found.two
    # Each cell of the block is missed with chance e^−½, and the rare cell with chance 1/e.
    assert one[:, 0] == pytest.approx(np.exp(-0.5) * np.array([4, 16]) * 64 / (4 * s), rel=0.1)
    assert one[:, 1].max() <= 1
    assert one[1, 2] > 2 * one[1, 1]
    assert two[:, 0] == pytest.approx(np.exp(-1), rel=0.1)
    assert two[:, 1] == pytest.approx(np.exp(-1) * 2 * 64 / (64 + s), rel=0.1)


def test_empirical_weights_beat_true_ones_under_uniform_sampling(lesson):
    wins = lesson(5, "--sizes 20 --per-row 5 14 --n 20 --samples 120 --repeats 2").wins
    assert wins.mean() >= 0.8


def test_only_smoothed_weights_follow_the_rate_under_every_distribution(lesson):
    found = lesson(6, "--n 20 --samples 8 128 --repeats 2 --erm-n 6")
    ratios = found.mean / found.rate[:, None]
    assert 0.5 < ratios[..., 1:].min() <= ratios[..., 1:].max() < 1.5
    assert ratios[-1, 1, 0] > 4
    assert np.max(found.excesses) < 1


def test_on_skewed_ratings_every_norm_learns_and_weighting_helps(lesson):
    # The ratings have a spread of about 1, of which noise and rounding make up 0.33.
    errors = lesson(7, "--ranks 5 --steps 8").table[:, 0]
    assert 0.33 < errors.min() <= errors.max() < 0.55
    assert errors[1] < errors[4]


@pytest.mark.parametrize("loss", ["ordinal", "squared"])
def test_on_pieces_the_two_norms_are_close_and_both_learn(lesson, loss):
    trace, gamma = lesson(8, f"--side 40 --pieces 1 --loss {loss}").errors[0]
    assert gamma == pytest.approx(trace, rel=0.2)
    assert max(trace, gamma) < 0.75


def test_vectors_beat_signs_by_at_most_grothendiecks_constant(lesson):
    found = lesson(9, "--sizes 3 6 --repeats 4")
    assert found.tsirelson == pytest.approx(np.sqrt(2))
    assert 1 - 1e-12 <= found.ratios.min() < found.ratios.max() <= 1.783


def test_many_tasks_together_beat_each_alone_and_unlabelled_images_help(lesson):
    found = lesson(10, "--tasks 32 --per-class 2 --repeats 1")
    alone, together = found.many_tasks[0, 0]
    assert together < alone < 0.3
    alone, together, auxiliary, frobenius = found.many_classes[0, 0]
    assert auxiliary < max(alone, together) < 0.4
    assert frobenius < 0.4


def test_the_samples_needed_grow_with_the_complexity(lesson):
    shares = lesson(11, "--sizes 10 --ranks 1 2 --multiples 1 12 --repeats 1").shares
    assert shares[0].max() < 4 * shares[0].min()


def test_the_local_max_norm_runs_from_the_weighted_trace_norm_to_the_max_norm(lesson):
    found = lesson(12, "--taus 0 1 --repeats 1")
    assert found.holes == pytest.approx([17 / 28, 1], abs=1e-3)
    assert found.mean.max() < 0.85


def test_signs_reveal_the_matrix_and_bounds_stop_overconfidence(lesson):
    errors, largest = lesson(13, "--n 12 --samples 30 --repeats 1").mean[0].T
    assert errors.max() < 0.3
    assert largest[1:].max() <= 2 + 1e-9 < largest[0]


def test_only_the_absolute_loss_recovers_a_matrix_exactly_from_outliers(lesson):
    robust, plain = lesson(14, "--n 30 --shares 0.02").errors[0]
    assert robust < 1e-4
    assert plain > 0.1


def test_completion_finds_the_planted_effect_that_parallel_trends_miss(lesson):
    parallel, completed = lesson(15, "--lams 10000 3 --placebos 1").effects
    assert completed == pytest.approx(-20, abs=4)
    assert parallel < -30


def test_the_trace_norm_leaves_one_value_for_the_hole_and_the_max_norm_many(lesson):
    found = lesson(16, "--corners 2")
    assert found.span == pytest.approx([-1, 1], abs=1e-2)
    assert found.ranges[:, 0] == pytest.approx(np.array([[0.5, 0.5], [-1, 2]]), abs=1e-2)


@pytest.mark.parametrize(
    ("number", "flags", "cause"),
    [
        (3, "--noise 0.5", "two numbers"),
        (4, "--n 64", "below --n"),
        (6, "--n 5", "above 5"),
        (7, "--center offset", "invalid choice"),
        (9, "--repeats 0", "from 1 up"),
        (10, "--labels 2000", "at most 1000"),
        (11, "--sizes 3", "at most --sizes"),
    ],
)
def test_a_flag_that_makes_no_sense_is_refused_with_the_cause(lesson, capsys, number, flags, cause):
    with pytest.raises(SystemExit) as refusal:
        lesson(number, flags)
    assert cause in f"{refusal.value} {capsys.readouterr().err}"


def test_a_lesson_runs_as_a_script_with_worker_processes(tmp_path):
    script = EXAMPLES / "lesson09_grothendieck.py"
    command = [sys.executable, script, "--sizes", "3", "--repeats", "2", "--jobs", "2"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert (tmp_path / "figures" / "grothendieck.png").exists()
