"""Every tuned number of the solvers. None affects what is proven, only how soon."""

# The driver.
#: The most iterations, unless the user says otherwise.
MAX_ITERATIONS = 100_000
#: A solver has stalled if the later half of its run, and at least PATIENCE iterations, did not
#: bring its gap down to the share HEADWAY.
PATIENCE, HEADWAY = 200, 0.9
#: After this many iterations without headway, the most promising iterate is proven come what may.
PROOF_INTERVAL = 20
#: An iterate whose estimate is this low is proven whatever `tol` is, to learn the rounding floor.
NEAR_ROUNDING = 1e-10
#: Singular values below these shares are trimmed from an answer, trying the boldest first.
TRIM_CUTS = 1e-3, 1e-5, 1e-7, 1e-12

# Handing over to the interior-point method.
#: Most problems need less of a first-order solver than LEAST_WORK, which is 1,000 steps on a tiny
#: one, or than NEWTON_STEPS steps of the interior-point method cost. The rest may need far more.
LEAST_WORK, NEWTON_STEPS = 5e8, 2
#: When more bounds join a working set, that method starts again from nothing: about this often.
WORKING_SET_STARTS = 6

# The start.
#: A singular value below this share of the largest is rounding.
NEGLIGIBLE_VALUE = 1e-12
#: A start that is this many times too large is further from the optimum than zero is, by so much
#: that the way back would be long, and might overflow.
HOPELESS = 1e6
#: The effects are first fitted by conjugate gradients, whose accuracy reaches rounding in this many
#: rounds. Another round is taken only if the last one left less than WORTH_REFINING of the squares.
REFINEMENTS, EFFECTS_CG_TOL, EFFECTS_CG_STEPS, WORTH_REFINING = 5, 1e-4, 500, 0.01
#: The margins at which the hinge loss is 0, and at which the logistic loss is lost to rounding.
FREE_MARGINS = 1 + 1e-9, 50.0

# Presolve.
#: For more dense features than this, finding their principal axes costs more than it saves.
MOST_AXES = 1000
#: A ball this many times the size of the values holds a best fit, even for the logistic loss, whose
#: best margin is 750. In a larger one the norm would be lost to rounding beside the radius.
AMPLE_RADIUS = 1000.0

# The working set of bounds.
#: A bound joins with those that are broken if it is within this share of the values' deviation.
NEAR_BOUND = 0.25
#: An iterate shows which bounds the optimum would break from this gap down; or after this many
#: iterations of a first-order solver, which loses little by starting again.
ROUGH_GAP, ROUGH_ITERATIONS = 3e-2, 6

# Aiming inside a constraint.
#: A margin may cost this share of `tol`, and is at most WIDEST_MARGIN of its limit.
MARGIN_COST, WIDEST_MARGIN = 0.25, 1e-3

# Continuation. A tiny lam from a cold start stalls the multipliers, so it moves by bounded factors.
#: Towards a lam that was asked for.
LAM_STRIDE = 10.0
#: In search of the lam that just meets a radius or a budget.
LAM_ROOM = 3.0

# Penalty parameters. A larger one speeds its multiplier up, and makes the descent ill conditioned.
#: The fit's, in units of the typical z over the spread of the values.
FIT_PENALTY = 3.0
#: Those of the norm's weights, in units of the fit's curvature in each row.
ROW_PENALTY = 0.6
#: A penalty parameter grows by this factor if its multiplier lags behind an easy descent: one with
#: more than EASY multiplier steps for each of its own, over which each shrinks by less than SLOW.
PENALTY_GROWTH, EASY, SLOW = 3.0, 0.24, 0.46
#: A row whose weight is 0 may need one a step later, so the penalty parameters and the
#: preconditioner treat it as having these shares of a typical weight.
INACTIVE_ROW, INACTIVE_ROW_DAMPING = 0.1, 0.5
#: The fit's curvature counts as at least this share of its greatest, since a step may meet a kink.
LEAST_CURVATURE = 0.02

# The descent.
#: A multiplier step is due when the gradient's squared length is this share of its own.
DUE = 0.2
#: A descent ends after this many multiplier steps, so that the penalty parameters can change.
MAX_UPDATES = 12
#: The steps of a descent: while the rank grows; at first; and their growth while they fall short.
GROWING_STEPS, FIRST_STEPS, STEP_GROWTH, MOST_STEPS = 5, 12, 1.3, 300
#: Python's overhead in one step, as a number of multiplications.
OVERHEAD = 500_000
#: L-BFGS keeps as many pairs as cost about a step, if each number in a pair counts as PAIR_COST
#: multiplications; but no more than MOST_PAIRS.
PAIR_COST, MOST_PAIRS = 20, 30
#: From this many observations on, single precision is faster than double.
SINGLE_FROM = 5000
#: With smaller norm weights than this, Z̃ᵀZ̃ could overflow single precision.
SINGLE_WEIGHT = 1e-14
#: The residual cannot fall below what errors of this many ε in x would cause.
ROUNDINGS = 4
#: The solver gives up after this many iterations that are stationary and gain nothing.
MOST_IDLE = 10
#: U and V move at once, so the curvature that each meets is up to this many times its own.
OVERLAP = 2
#: The shortest columns, this many, are deflated once the relative error is below DEFLATION_ERROR.
DEFLATED, DEFLATION_ERROR = 32, 0.03
#: Deflation pays once a step has this many multiplications.
DEFLATION_FROM = 250_000
#: The least curvature of a deflated direction, as a share of lam. They are not known any better.
DEFLATED_FLOOR = 5e-3
#: The leading directions of the features' Gram matrix that are inverted exactly.
CORRELATED = 32

# The rank step.
#: The usual number of vectors sought beyond the rank. A sparse product with fewer columns is hardly faster.
OVERSAMPLING = 16
#: The rank grows in long strides only while the relative error is below this.
TRUSTED_ERROR = 0.17
#: Krylov terms in their search. The values nearest the threshold decide the gap, so depth pays.
DEPTH = 6
#: The step size suits this many directions on each side of the threshold.
NEAR = 4
#: A new column joins an old one if their cross terms weigh at most this share of its own.
DISJOINT = 0.03
