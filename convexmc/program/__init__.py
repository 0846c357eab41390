"""The standard form that every solver and every proof takes.

    f(X, θ) = Σ_b f_b(A_b(X) + C_b·θ)

    minimise f + lam·‖X‖,   or f subject to ‖X‖ ≤ radius,   or ‖X‖ subject to f ≤ budget.

X is a block of a positive semidefinite matrix G = WWᵀ, and its norm is the least σ(diag G)/2, where
σ is the support function of a set of weights. The vector θ holds the *effects*: variables outside
the norm, such as a mean, an offset for each row and column, and the coefficients of covariates.
The *entries* are the numbers x = A(X) + Cθ that f takes, and the *cells* are those of a matrix.

| module | concept |
|---|---|
| `operators` | the linear maps A |
| `functions`, `losses` | the convex functions f |
| `weights`, `norm` | the sets of weights, and the norm that they define |
| `forms` | the three ways to trade f against the norm |
| `program`, `candidate` | the terms, the norm and the form together; a claim about their optimum |

`design` analyses C, `corrections` says how X can be changed to meet a constraint,
`cell_bounds` holds bounds that are too many to list, `minimisers` finds where
f is least, and `scale` says when an optimum counts as 0. `sums` adds functions, and `shared_bounds`
divides a dual number between a loss and a bound on the same entry.
"""

from convexmc.program.candidate import Candidate
from convexmc.program.forms import Ball, Budget, ExactFit, Penalty
from convexmc.program.functions import Box, Fit, Function
from convexmc.program.norm import BlockNorm
from convexmc.program.operators import Entries, Operator
from convexmc.program.program import Program, Term
from convexmc.program.weights import FixedWeights, Simplex

__all__ = [
    "Ball",
    "BlockNorm",
    "Box",
    "Budget",
    "Candidate",
    "Entries",
    "ExactFit",
    "Fit",
    "FixedWeights",
    "Function",
    "Operator",
    "Penalty",
    "Program",
    "Simplex",
    "Term",
]
