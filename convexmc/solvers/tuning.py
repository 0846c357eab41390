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

# Polishing by Newton's method, in units in which the candidate has size 1.
#: The penalty parameter that holds an active term at its breakpoint. Its inverse regularises the
#: multipliers and POLISH_DAMPING the step, so that neither need be unique.
POLISH_PENALTY, POLISH_DAMPING = 1e8, 1e-7
#: Newton's method needs about 4 steps once it has the right active set.
POLISH_STEPS = 25
#: It ends after more than POLISH_STALLS steps in a row that fail to halve the residual, or after
#: one such step once the residual is below POLISH_CONVERGED, where rounding is the likely cause.
POLISH_STALLS, POLISH_CONVERGED = 6, 1e-12
#: Up to this many unknowns, a factorisation beats conjugate gradients.
POLISH_DIRECT = 400
#: The relative residual that conjugate gradients aim for, and their most steps. Two Newton steps
#: of that accuracy reach full precision.
POLISH_CG_TOL, POLISH_CG_STEPS = 1e-9, 2000
#: The damping grows by this factor each time that a Cholesky factorisation fails.
DAMPING_GROWTH = 10
#: The margins that a dual is moved to have, in turn, as shares of the largest possible.
DUAL_MARGINS = 3e-2, 1e-3
#: A margin is met once the shortfall is below this, and is given up after so many evaluations or at
#: so small a gradient. Any positive margin serves the proof, so the search can be rough.
MARGIN_MET, MARGIN_EVALUATIONS, MARGIN_GRADIENT = 0.1, 60, 1e-3

# The range of an entry. Lengths are in units of the spread of the values.
#: What a gap, or a step to the next tilt, may cost an end of the range.
RANGE_ACCURACY = 1e-4
#: The gaps that a tilted program is solved to lie between these. Rounding allows no smaller one.
RANGE_LEAST_TOL, RANGE_MOST_TOL = 1e-12, 0.5
#: The tilts to try, as powers of 10 in units of the objective. A smaller one moves the optimum
#: less, and needs a smaller gap.
TILT_POWERS = -2.0, -3.5, -5.0, -6.5, -8.0
#: If the first is the best of those, the power is sought up to STEEPEST_POWER, to POWER_ACCURACY.
STEEPEST_POWER, POWER_ACCURACY = 6.0, 0.005
#: An objective near 0 gives the tilts no unit, so it counts as at least this share of f(0).
LEAST_OBJECTIVE = 1e-6
#: How far below the entry the anchor is put, in turn. The end of the range must lie between the
#: two, so a bound that is within ANCHOR_CLEARANCE of that depth from the anchor calls for the next.
ANCHOR_DEPTHS, ANCHOR_CLEARANCE = (4.0, 100.0, 1e4), 0.25
