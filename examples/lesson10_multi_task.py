r"""
10. Learning many tasks at once
===============================

Let the rows of :math:`A` be images of digits, and each column of :math:`W` one task's classifier.
A small trace norm makes the tasks share a few directions in pixel space:

.. math::

   \min_{W, b} \sum_{it \text{ labelled}} \big(1 - y_{it} (AW + b)_{it}\big)_+
   + \lambda \|W\|_{\mathrm{tr}}

The baseline is a support vector machine for each task, which penalises :math:`\|W\|_F^2`. Both
choose their penalty on validation images.
"""

# sphinx_gallery_thumbnail_path = "figures/multi-task.png"
import numpy as np
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

import convexmc as cm
from convexmc import course

args = course.flags(__doc__, tasks=[4, 16, 64], labels=30, per_class=[1, 2, 5, 15], repeats=6)
pixels, digits = load_digits(return_X_y=True)  # from the UCI repository, by Alpaydin and Kaynak
images = (pixels - pixels.mean(0)) / 32
POOL, CLUSTERS, trace = 1000, 30, cm.TraceNorm()
if not 20 <= args.labels <= POOL or max(args.per_class) > 70:
    raise SystemExit(f"keep --labels from 20 to at most {POOL}, and --per-class at most 70")


def alone(a, table):
    """Each task's scores for all images, as the penalty falls. `table` has NaN for no label."""
    for c in 0.3 * 3.0 ** np.arange(5):
        seen = zip(~np.isnan(table.T), table.T, strict=True)
        machines = [SVC(C=c, kernel="linear").fit(a[rows], y[rows]) for rows, y in seen]
        yield np.column_stack([a @ svm.coef_[0] + svm.intercept_ for svm in machines])


def together(a, table, loss, steps=5):
    """The same from one problem, with a free intercept for each column."""
    data = cm.Observations.from_dense(table)
    model = {"features": cm.Features(rows=a), "effects": cm.Effects(mean=False, rows=False)}
    for lam in cm.lam_max(data, trace, loss, **model) * 0.5 ** np.arange(1, steps + 1):
        yield cm.solve(cm.Penalized(data, trace, lam, loss, **model), tol=course.LOOSE).to_dense()


def test_error(paths, wrong, others):
    """Half of the images outside the pool choose the penalty, and the other half test it."""
    validation, test = np.array_split(others, 2)
    return [
        min(map(wrong, path), key=lambda w: w[validation].mean())[test].mean() for path in paths
    ]


# %%
# Multi-task: each task splits the ten digits in two at random, and has a few labels of its own.


def multi_task(seed, tasks):
    random = np.random.default_rng(seed)
    pool, others = np.split(random.permutation(len(images)), [POOL])
    truth = np.array([random.permutation([1, -1] * 5) for _ in range(tasks)]).T[digits]
    table = np.full(truth.shape, np.nan)
    for task in range(tasks):
        rows = random.choice(pool, args.labels, replace=False)
        table[rows, task] = truth[rows, task]
    paths = alone(images, table), together(images, table, cm.Hinge())
    return test_error(paths, lambda scores: np.sign(scores) != truth, others)


# %%
# Multi-class: the columns of :math:`W` are now the ten digits, and an image with the scores
# :math:`x` and the label :math:`k` costs the softmax loss :math:`\log \sum_j e^{x_j} - x_k`. The
# fair baseline has the same loss and the penalty :math:`\|W\|_F^2`, which is multinomial logistic
# regression. The support vector machines learn each digit against the rest.
#
# Semi-supervised, after Ando and Zhang: auxiliary tasks that need no labels, here "which cluster?",
# give :math:`W = UV^\top`. Then :math:`AU` replaces the pixels.


def logistic_regression(rows):
    for c in 3.0 ** np.arange(8):
        scaled = np.sqrt(c) * images  # which divides the penalty by c
        model = LogisticRegression(max_iter=1000).fit(scaled[rows], digits[rows])
        yield model.decision_function(scaled)


def multi_class(seed, per_class):
    pool, others = np.split(np.random.default_rng(seed).permutation(len(images)), [POOL])
    rows = np.hstack([pool[digits[pool] == digit][:per_class] for digit in range(10)])
    one_hot = np.full((len(images), 10), np.nan)
    one_hot[rows] = np.eye(10)[digits[rows]]
    signs = 2 * one_hot - 1

    clusters = KMeans(CLUSTERS, random_state=seed).fit_predict(images[pool])
    auxiliary = cm.Observations.from_dense(np.eye(CLUSTERS)[clusters] - 1 / CLUSTERS)
    unlabelled = cm.Features(rows=images[pool])
    lam = 0.1 * cm.lam_max(auxiliary, trace, features=unlabelled)
    learnt = images @ cm.solve(cm.Penalized(auxiliary, trace, lam, features=unlabelled)).left
    learnt *= np.linalg.norm(images) / np.linalg.norm(learnt)

    softmax = together(images, one_hot, cm.Softmax(), steps=8)
    paths = alone(images, signs), softmax, alone(learnt, signs), logistic_regression(rows)
    return test_error(paths, lambda scores: scores.argmax(1) != digits, others)


many_tasks = course.grid(multi_task, range(args.repeats), args.tasks, jobs=args.jobs)
many_classes = course.grid(multi_class, range(args.repeats), args.per_class, jobs=args.jobs)

# %%
# Sharing pays once there are many more tasks than shared directions. Ten digits are too few for
# that: with 15 labels each the softmax beats the machines, but under either penalty. Unlabelled
# images help most where labels are scarcest.

NAMES = ["each alone (SVM)", "trace norm", "auxiliary tasks", "softmax, Frobenius"]
figure, (left, right) = course.panels(2)
for axes, x, draws in (left, args.tasks, many_tasks), (right, args.per_class, many_classes):
    mean, error = course.mean_and_error(draws)
    gain, spread = course.mean_and_error(draws[..., :1] - draws)
    for k, name in enumerate(NAMES[: draws.shape[2]]):
        cells = zip(mean[:, k], gain[:, k], spread[:, k], strict=True)
        print(f"{name:18}", *("{:.3f} (gain {:.3f} ± {:.3f})".format(*cell) for cell in cells))
        axes.errorbar(x, mean[:, k], error[:, k], marker="o", capsize=3, label=name)
    course.log_ticks(axes, x)
left.set(title="multi-task", xlabel="number of tasks", ylabel="test error")
right.set(title="multi-class", xlabel="labels for each digit")
right.legend()
course.save(figure, args, "multi-task")

# %%
# Exercises
# ---------
# 1. These features are orthonormal. Find :math:`W` with one SVD.
# 2. These are not. Use proximal gradient, with step :math:`1/\|A\|^2`.

targets = cm.Observations.from_dense([[5, 3, 1], [4, 2, 1], [1, 1, 5]])
first, second = (
    cm.Penalized(targets, trace, 1, features=cm.Features(rows=np.array(a)))
    for a in ([[0.6, 0], [0.8, 0], [0, 1]], [[1, 0], [1, 1], [0, 2]])
)
print("exercise 1:", cm.check(first, np.zeros((2, 3))).verdict)  # replace the zeros
print("exercise 2:", cm.check(second, np.zeros((2, 3))).verdict)
