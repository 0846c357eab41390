"""Two ways to write a program as g + h, so that each has a prox.

The unknown is X̃, which is X with the norm's weights absorbed, and A here is the operator on X̃.

- If the entries are distinct cells, the prox of f(A(X̃)) is that of f in each of them. So g is the
  norm and h is the loss.
- Otherwise the entries x become unknowns too. Then g is the norm of X̃ plus f(x), whose prox takes
  the two separately, and h holds x = A(X̃) + Cθ, whose prox is a projection. This is graph
  projection splitting (Parikh and Boyd, 2014).
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
import scipy  # which loads its sparse.linalg only when that is first used
import scipy.sparse as sp

from convexmc.linalg.arrays import Matrix, Vector
from convexmc.program.candidate import Candidate
from convexmc.program.program import Program
from convexmc.solvers import tuning
from convexmc.solvers.aim import Aim
from convexmc.solvers.splitting.proxes import LossProx, thresholded, thresholded_semidefinite


class Proxes(NamedTuple):
    """One step from u: the prox p of g, the residual q − p, and the answer that they hold."""

    p: Vector
    residual: Vector
    #: The factors of X̃, the dual z for every entry, and the independent effects.
    factors: tuple[Matrix, Matrix]
    z: Vector
    effects: Vector


def split_for(program: Program) -> type[Splitting]:
    """The cheaper of the two ways that suits the program."""
    is_distinct = len(program.operator.groups.first) == len(program.function)
    return Cellwise if program.samples_cells and is_distinct and not program.design.size else Graph


class Splitting(ABC):
    """What the two ways share. `aim` may be replaced by one with margins."""

    def __init__(self, program: Program) -> None:
        self._program, self.aim, self._loss_prox = program, Aim.at_limits(program), LossProx()
        self._roots = program.norm.split(np.sqrt(program.norm.centre)[:, None])
        self._threshold = thresholded if program.norm.rectangular else thresholded_semidefinite
        #: A step size for data of size 1, at which X̃ and a Z of norm lam are about equally large.
        self.first_step = math.sqrt(max(program.shape)) / 2 / (program.form.lam or 1.0)

    @staticmethod
    @abstractmethod
    def work(program: Program) -> tuple[float, float]:
        """About how many multiplications the set-up takes, and one step."""

    @staticmethod
    def dense_side(program: Program) -> int:
        """The side of the largest dense matrix that the set-up may have to factorise."""
        return 0

    @abstractmethod
    def start(self, candidate: Candidate) -> tuple[Vector, Vector]:
        """The candidate as a point p, and as a subgradient of g there."""

    @abstractmethod
    def step(self, u: Vector, t: float) -> Proxes:
        """The two proxes from u, with the step size t."""

    @abstractmethod
    def _adjoint(self, z: Vector) -> Vector:
        """A*(z), flattened."""

    def candidate(self, step: Proxes) -> Candidate:
        """The step's answer, for the program."""
        program, theta = self._program, np.zeros(self._program.design.size)
        if step.effects.size:
            theta[program.design.independent] = step.effects
        left, right = (
            factor / roots for factor, roots in zip(step.factors, self._roots, strict=True)
        )
        return Candidate(left, right, step.z[: len(program.operator)], None, theta)

    def dual_norm(self, z: Vector) -> float:
        """The dual norm of A*(z), with no allowance for rounding."""
        matrix = self._adjoint(z).reshape(self._program.shape)
        if not self._program.norm.rectangular:
            return max(float(np.linalg.eigvalsh(-matrix - matrix.T)[-1]), 0.0)
        tall = matrix if len(matrix) >= matrix.shape[1] else matrix.T
        return math.sqrt(max(np.linalg.eigvalsh(tall.T @ tall)[-1], 0.0))

    def _matrix_start(self, candidate: Candidate) -> tuple[Vector, Vector, Vector]:
        """X̃, the norm's subgradient −A*(z), and z. The last two are 0 unless X is given."""
        left, right = candidate.left * self._roots[0], candidate.right * self._roots[1]
        z = self._program.design.completed(candidate.dual) * bool(left.size)
        if self._program.form.loss_multiplier.high == math.inf:
            z /= self.dual_norm(z) or 1.0  # which makes it ν·z, since the norm's multiplier is 1
        return (left @ right.T).ravel(), -self._adjoint(z), z

    def _norm_prox(self, u: Vector, t: float) -> tuple[Vector, tuple[Matrix, Matrix]]:
        left, right = self._threshold(u.reshape(self._program.shape), t, self.aim.norm_multiplier)
        return (left @ right.T).ravel(), (left, right)

    def _cell_roots(self) -> Vector:
        """X̃ over X, for each cell."""
        return (self._roots[0] * self._roots[1].T).ravel()


class Cellwise(Splitting):
    """g is the norm of X̃, and h is the loss of some of its cells."""

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        cells: Any = program.operator
        is_whole = len(cells) == math.prod(cells.shape) and (np.diff(cells.flat) > 0).all()
        self._cells = slice(None) if is_whole else cells.flat
        #: Each entry is its cell of X̃ times this.
        self._gains: Any = 1 / self._cell_roots()[self._cells]
        self._gains = self._gains if np.ptp(self._gains) else float(self._gains[0])

    @staticmethod
    def work(program: Program) -> tuple[float, float]:
        return 0.0, _work_of_proxes(program)

    def start(self, candidate: Candidate) -> tuple[Vector, Vector]:
        return self._matrix_start(candidate)[:2]

    def step(self, u: Vector, t: float) -> Proxes:
        p, factors = self._norm_prox(u, t)
        residual = p - u  # in a cell with no loss, q is 2p − u
        point = (p[self._cells] + residual[self._cells]) * self._gains
        steps = np.broadcast_to(t * self._gains**2, point.shape)
        x, z = self._loss_prox(self.aim.function, self.aim.loss_multiplier, point, steps)
        residual[self._cells] = x / self._gains - p[self._cells]
        return Proxes(p, residual, factors, z, np.zeros(0))

    def _adjoint(self, z: Vector) -> Vector:
        matrix = np.zeros(math.prod(self._program.shape))
        matrix[self._cells] = z * self._gains
        return matrix


class Graph(Splitting):
    """g is the norm of X̃ plus f(x), and h holds x = A(X̃) + Cθ.

    The unknown u has X̃ and then x/s, where each entry's *scale* s is about the length of its row
    of A.
    """

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        matrix, (n, m) = program.operator.matrix(), program.shape
        matrix = sp.csr_array(
            (matrix.data / self._cell_roots()[matrix.indices], matrix.indices, matrix.indptr),
            matrix.shape,
        )
        if not program.norm.rectangular:  # a cell and its mirror image are one unknown
            matrix = (matrix + matrix[:, np.arange(n * m).reshape(n, m).T.ravel()]) / 2
        matrix.resize(len(program.function), n * m)  # a ridge's entries see no X
        self._matrix, self._transposed, self._size = matrix, matrix.T.tocsr(), n * m
        gram = matrix @ self._transposed
        squares = gram.diagonal()
        self._squared_scales = tuning.ENTRY_SCALE * np.where(
            squares > 0, squares, squares.mean() or 1.0
        )
        self._scales = np.sqrt(self._squared_scales)
        # The projection moves X̃ by A*(w), and x by −s²·w, for multipliers w with Cᵀw = 0.
        design = program.design.matrix[:, program.design.independent]
        system = [[gram + sp.diags_array(self._squared_scales), design], [design.T, None]]
        self._solve = scipy.sparse.linalg.splu(
            sp.block_array(system, format="csc"), "MMD_AT_PLUS_A", diag_pivot_thresh=1e-3
        ).solve
        self._no_effects = np.zeros(design.shape[1])

    @staticmethod
    def work(program: Program) -> tuple[float, float]:
        """The factorisation fills in among the effects, and among the entries that share a cell."""
        count, coefficients = len(program.function), program.operator.coefficient_count
        sharing, effects = coefficients / math.prod(program.shape), program.design.size
        stored = coefficients + program.design.matrix.nnz + count * (1 + sharing) + effects**2
        factorisation = (coefficients + count * sharing) * sharing + effects**3
        setup = tuning.GRAPH_SETUP + tuning.WORK_PER_STORED * stored + factorisation
        return setup, _work_of_proxes(program) + tuning.GRAPH_STEP * stored

    @staticmethod
    def dense_side(program: Program) -> int:
        """Fill spreads through entries that share cells, but not through an entry of one cell."""
        if program.operator.coefficient_count == len(program.operator):
            return program.design.size
        matrix = program.operator.matrix()
        links = matrix[np.diff(matrix.indptr) > 1]
        graph = sp.block_array([[None, links], [sp.csr_array(links.shape[::-1]), None]])
        _, part = scipy.sparse.csgraph.connected_components(graph, directed=False)
        return program.design.size + int(np.bincount(part[: links.shape[0]]).max(initial=0))

    def start(self, candidate: Candidate) -> tuple[Vector, Vector]:
        matrix, slope, z = self._matrix_start(candidate)
        x = self._program.design.added(self._matrix @ matrix, self._program.effects_of(candidate))
        return np.append(matrix, x / self._scales), np.append(slope, z * self._scales)

    def step(self, u: Vector, t: float) -> Proxes:
        of_matrix, point = u[: self._size], u[self._size :] * self._scales
        matrix, factors = self._norm_prox(of_matrix, t)
        steps = t * self._squared_scales
        x, z = self._loss_prox(self.aim.function, self.aim.loss_multiplier, point, steps)
        p = np.append(matrix, x / self._scales)
        mismatch = 2 * x - point - self._matrix @ (2 * matrix - of_matrix)
        solved = self._solve(np.append(mismatch, self._no_effects))
        w, effects = solved[: len(x)], solved[len(x) :]
        move = np.append(self._transposed @ w, -self._scales * w)
        return Proxes(p, p - u + move, factors, z, effects)

    def _adjoint(self, z: Vector) -> Vector:
        return self._transposed @ z


def _work_of_proxes(program: Program) -> float:
    """The cost of the two proxes, and of Anderson's passes over the cells."""
    short, long = sorted(program.shape)
    of_norm = tuning.WORK_PER_EIGENVALUE * short**2 * (1 + short / tuning.EIGENVALUE_BLOCK)
    of_cells = short * long * (tuning.WORK_PER_CELL + short * tuning.WORK_PER_DENSE_PRODUCT)
    proxes = tuning.BUDGET_PROXES if program.form.loss_multiplier.high == math.inf else 1
    return (
        of_norm
        + of_cells
        + proxes * (tuning.SPLITTING_OVERHEAD + tuning.WORK_PER_PROX * len(program.function))
    )
