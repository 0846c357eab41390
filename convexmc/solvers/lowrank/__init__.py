"""The default solver: an augmented Lagrangian method on low-rank factors.

A program's optimum usually has low rank, so the solver writes X = UVᵀ, with few columns, and works
on W, which stacks U on V. The norm of X is then a function of the lengths of the rows of W [1, 2].
Whatever is not smooth, such as the absolute loss, a constraint, or the longest row in a max norm,
gets a multiplier and a quadratic penalty [3]. That leaves a smooth function of W, which L-BFGS
minimises [4]. It is not convex, but a stationary W is optimal unless the gradient Z in X has a
singular value above lam, and then the singular vectors are a way down [5]. So each iteration has
three stages: a *descent* by L-BFGS at a fixed rank, a *search* for the leading singular vectors of
Z, and a *rank step* of a convex method within their span and that of W, which adds and drops
columns [6]. The multipliers become the dual half of the certificate.

The solvers "proximal" and "factored" differ only in the rank step.

Read the modules in this order.

| module | concept |
|---|---|
| `lagrangian`, `primal` | the function that is minimised, and its variables |
| `terms`, `norm_term` | how each of its terms is smoothed |
| `loop` | the outer iteration |
| `descent`, `subspace`, `rank` | its three stages |
| `plan` | what one iteration decides for the next |
| `penalties` | the choice of the penalty parameters |
| `preconditioner`, `corrections`, `deflation`, `correlation` | what makes a descent short |
| `kernel`, `repeats` | fast products, and a short cut for cells that were observed twice |

The tuned numbers are in `convexmc.solvers.tuning`.

1. Burer and Monteiro (2003), A nonlinear programming algorithm for solving semidefinite programs
   via low-rank factorization.
2. Srebro, Rennie and Jaakkola (2004), Maximum-margin matrix factorization.
3. Rockafellar (1976), Augmented Lagrangians and applications of the proximal point algorithm in
   convex programming.
4. Nocedal and Wright (2006), Numerical Optimization, chapters 7 and 17.
5. Journée, Bach, Absil and Sepulchre (2010), Low-rank optimization on the cone of positive
   semidefinite matrices.
6. Hsieh and Olsen (2014), Nuclear norm minimization via active subspace selection.
"""
