"""The tuned numbers of the solvers. None can make a proven bound wrong.

Each heading names the modules that use the numbers under it, and says what their terms mean. The
textbook methods keep their own numbers.

Throughout, the matrix that is sought is X = UVᵀ, and W stacks the factor U on V. The vector x holds
the entries that the loss sees: A(X) for a linear map A, plus any *effects*, such as an offset for
each row. z is the dual for x, and Z = A*(z). `lam` is the multiple of the norm that is added to the
loss, unless a *radius* limits the norm, or a *budget* limits the loss. The norm has a *weight* for
each row of W, which is fixed in a trace norm and is part of the dual in a max norm.

The *gap* is the relative distance between the bounds on the optimum, and `tol` is the gap that is
sought. A *share* is a fraction, ε is the machine precision, and *work* is counted in
multiplications.
"""

# The driver: `driver` and `incumbent`. A solver yields iterates, each with a cheap *estimate* of
# its gap. To *prove* an iterate is to compute rigorous bounds from it, which costs far more.
#: The most iterations, unless the user says otherwise.
MAX_ITERATIONS = 100_000
#: A solver has stalled if the later half of its run, and at least PATIENCE iterations, did not
#: bring its gap down to the share HEADWAY.
PATIENCE, HEADWAY = 200, 0.9
#: After this many iterations without headway, the most promising iterate is proven come what may.
PROOF_INTERVAL = 20
#: An iterate whose estimate is this low is proven whatever `tol` is. That shows how much of its gap
#: only allows for rounding, and so cannot be closed.
NEAR_ROUNDING = 1e-10
#: Singular values below these shares of the largest are cut from an answer. They are tried in turn.
TRIM_CUTS = 1e-3, 1e-5, 1e-7, 1e-12

# A dual that runs off along a ray: `divergence`. Its *growth* is the least norm that it proves,
# over the norm that the data suggest.
#: A ray is sought each time the growth has risen by this factor.
RAY_GROWTH = 10.0
#: Beyond this growth, the rounding of X leaves its entries fewer than five digits.
HOPELESS_GROWTH = 1e11
#: Entries of a dual below one of these shares of the largest are taken to be 0, in turn. The rest
#: move into the semidefinite cone by RAY_LIFT times that share.
RAY_NOISE, RAY_LIFT = (1e-3, 1e-5, 1e-9), 30.0
#: A linear program for a ray may have this many coefficients, and take this long.
MAX_RAY_COEFFICIENTS, RAY_SECONDS = 4_000_000, 10.0

# Choosing a solver, and handing over to the next: `choice`.
#: The usual steps of a low-rank solve, for a smooth loss and for any other.
SMOOTH_STEPS, NONSMOOTH_STEPS = 120, 250
#: A ball beside other constraints takes this many times as many, since lam is sought by stages.
LAM_STAGES = 5
#: The usual cost of an entry in such a step, and a guess at the rank as a share of the shorter
#: side.
WORK_PER_ENTRY, USUAL_RANK_SHARE = 20, 0.1
#: A first-order solver hands over once its work passes both LEAST_WORK, which is 1,000 steps on a
#: tiny problem, and that of NEWTON_STEPS interior-point steps. Most problems are solved before
#: then, and the rest may need far more.
LEAST_WORK, NEWTON_STEPS = 5e8, 2
#: That method starts again whenever it is given more bounds on cells: about this many times.
WORKING_SET_STARTS = 6

# The start: `start` and `effects`. A *start* is the first guess at X and the effects.
#: A singular value below this share of the largest is rounding.
NEGLIGIBLE_VALUE = 1e-12
#: A start that is this many times too large is further from the optimum than zero is, by so much
#: that the way back would be long, and might overflow.
HOPELESS = 1e6
#: The effects are first fitted by least squares, in up to REFINEMENTS rounds. Each runs conjugate
#: gradients, to a relative residual of EFFECTS_CG_TOL or for EFFECTS_CG_STEPS steps. Another round
#: is taken only if the last one left less than the share WORTH_REFINING of the sum of squares.
REFINEMENTS, EFFECTS_CG_TOL, EFFECTS_CG_STEPS, WORTH_REFINING = 5, 1e-4, 500, 0.01
#: The values of y·x, for a label y, at which the hinge loss is 0, and at which the logistic loss is
#: lost to rounding.
FREE_MARGINS = 1 + 1e-9, 50.0

# Presolve, which reorders and rescales a problem for the solver: `presolve`.
#: For more dense features than this, finding their principal axes costs more than it saves.
MOST_AXES = 1000
#: A ball this many times the size of the values holds a best fit, even for the logistic loss, whose
#: best y·x is 750. In a larger one the norm would be lost to rounding beside the radius.
AMPLE_RADIUS = 1000.0
#: A box that is thinner than this, on data of size 1, is an equality to a solver.
THIN_BOX = 1e-8

# Taking an answer inside its constraints: `restoration`. Each Gauss–Newton step is a least-squares
# problem, which LSQR solves.
#: The most steps. From 2 to 4 are usual.
RESTORATION_STEPS = 12
#: The relative residual that LSQR aims for, and its most iterations.
RESTORATION_ACCURACY, RESTORATION_LSQR_STEPS = 1e-4, 300
#: A column of W is scaled as if its squared length were at least this share of the largest.
RESTORATION_SHORTEST = 1e-4
#: The last iterate of a solve may have no upper bound until it is restored. So that may overrun a
#: time limit by this share of it, and by this many seconds more.
OVERTIME_SHARE, OVERTIME_SECONDS = 0.25, 1.0
#: The share of the largest entry by which the steps aim inside, at least. It is clear of rounding.
LEAST_MARGIN = 1e-11
#: In a ball, an answer whose loss is below this share of a constant's is tried for a perfect fit.
NEARLY_NO_LOSS = 1e-7

# Bounds on every cell: `working_set`. They are too many for a solver, which gets only a *working
# set* of those that an iterate has broken or come near.
#: A bound is near if it is within this share of the standard deviation of the observed values.
NEAR_BOUND = 0.25
#: An iterate shows which bounds the optimum would break from this gap down; or after this many
#: iterations of a first-order solver, which loses little by starting again.
ROUGH_GAP, ROUGH_ITERATIONS = 3e-2, 6

# Aiming inside a constraint: `aim`. The constraint is tightened by a *margin*, so that iterates
# meet the true one before they have converged.
#: A margin may raise the optimum by the share MARGIN_COST of `tol`, and is at most the share
#: WIDEST_MARGIN of the constraint's limit.
MARGIN_COST, WIDEST_MARGIN = 0.25, 1e-3

# The low-rank solvers, in `lowrank`, use an augmented Lagrangian of the factors. Whatever is not
# smooth gets a *multiplier* and a quadratic penalty: z for the *fit*, which is the loss with any
# bounds; the weights for a max norm; and a number for a radius or a budget. A *multiplier step* is
# the violation times a *penalty parameter*. Each iteration has three stages.
# - A *descent* is a run of L-BFGS, with multiplier steps in between. Its *residual* is the squared
#   gradient plus the squared multiplier step, from which the factors' *relative error* is
#   estimated.
# - A *search* finds leading singular vectors of Z, by a block Krylov method. Those whose values are
#   above lam, the *threshold*, would lower the objective as new columns of W.
# - A *rank step* uses them to add and drop columns.

# Their continuation, which is the approach to the final lam by stages. A tiny lam from a cold start
# stalls the multipliers, so lam moves by bounded factors.
#: The factor by which lam falls in one iteration, towards a lam that was asked for.
LAM_STRIDE = 10.0
#: The most that it changes in one descent, while it seeks to just meet a radius or a budget.
LAM_ROOM = 3.0
#: A first Z with entries this small is only the rounding of gradients that cancel.
NEGLIGIBLE_DUAL = 1e-12
#: The first lam is then that of a Z with entries of this size, which is small beside the data.
STAND_IN_DUAL = 1e-3

# Their penalty parameters. A larger one speeds its multiplier up, and makes the descent ill
# conditioned.
#: The fit's, in units of the typical z over the spread of the observed values about their centre.
FIT_PENALTY = 3.0
#: A start may have z = 0, but an optimum's z is no smaller than lam allows. The typical z counts as
#: at least that size divided by this.
DUAL_SHORTFALL = 10
#: Those of the norm's weights, in units of the fit's curvature in each row.
ROW_PENALTY = 0.6
#: A descent was *easy* if it had more than EASY_DESCENT multiplier steps for each step of L-BFGS,
#: and more than TOO_FEW_UPDATES in all. Fewer do not show a rate of convergence.
EASY_DESCENT, TOO_FEW_UPDATES = 0.24, 2
#: The multipliers *lag* if each squared step was, on average, more than this share of the last.
SLOW_CONTRACTION = 0.46
#: Only a term with more than this share of the squared step is to blame for that.
LAGGING_SHARE = 0.1
#: A term's penalty parameter grows by this factor if its multiplier lags in an easy descent.
PENALTY_GROWTH = 3.0
#: Once the multipliers are good enough, their penalty parameters shrink to ease the descent. That
#: pays only while the gap is more than this many times `tol`.
FAR_FROM_TOL = 10
#: A row whose weight is 0 may need one a step later, so the penalty parameters and the
#: preconditioner treat it as having these shares of a typical weight.
INACTIVE_ROW, INACTIVE_ROW_DAMPING = 0.1, 0.5
#: The fit's curvature counts as at least this share of its greatest, since a step may reach
#: a point where the loss bends sharply.
LEAST_CURVATURE = 0.02
#: With a smaller penalty parameter than this, on data of size 1, multiplier steps are too short to
#: share out z among the observations of one cell, so that is done exactly.
SHARE_REPEATS_BELOW = 1

# Their descent.
#: A multiplier step is taken once the gradient's squared length is this share of the step's.
UPDATE_AT = 0.2
#: A descent ends after this many multiplier steps, so that the penalty parameters can change.
MAX_UPDATES = 12
#: The steps of a descent while the rank grows. The next rank step would undo any finer work.
GROWING_STEPS = 5
#: Other descents may take FIRST_STEPS steps. That limit grows by the factor STEP_GROWTH while it
#: holds them back, up to MOST_STEPS.
FIRST_STEPS, STEP_GROWTH, MOST_STEPS = 12, 1.3, 300
#: An iteration should divide the gap by at least this. One that does not is *slow*.
EXPECTED_PROGRESS = 3
#: Iterations aim at this share of `tol`, which leaves room for the error of the estimated gap.
GAP_AIM = 0.5
#: Python's overhead in one step, as a number of multiplications.
OVERHEAD = 500_000
#: L-BFGS remembers pairs of a step and its change in the gradient. It keeps as many as cost about a
#: step to use, at PAIR_COST multiplications for each variable, but no more than MOST_PAIRS.
PAIR_COST, MOST_PAIRS = 20, 30
#: From this many observations on, single precision is faster than double.
SINGLE_FROM = 5000
#: The search divides Z by the norm's weights. Below this, that could overflow single precision.
SINGLE_WEIGHT = 1e-14
#: The residual cannot fall below its *noise*: what errors of this many ε in x would cause.
ROUNDINGS = 4
#: Rounding slows a descent well before it stops it. A slow iteration within this factor of the
#: noise is put down to rounding.
NEAR_NOISE = 100
#: An iteration that rounding or a limit on the rank holds still has *stalled*, unless it brings the
#: best gap down to this share.
STALLED_SHARE = 0.5
#: The solver gives up after this many stalled iterations in a row.
MOST_STALLED = 10

# Their preconditioner, which is the inverse of the Hessian's diagonal with a few corrections. To
# *deflate* a direction of low curvature is to give it a longer step than the diagonal does. The
# *Gram matrix* of the features holds their inner products, and so shows how they are correlated.
#: U and V move at once, so the curvature that each meets is up to this many times its own.
OVERLAP = 2
#: The DEFLATED shortest columns of W are deflated once the relative error is below DEFLATION_ERROR.
DEFLATED, DEFLATION_ERROR = 32, 0.03
#: Deflation pays once a step has this many multiplications.
DEFLATION_FROM = 250_000
#: The least curvature of a deflated direction, as a share of lam. They are not known any better.
DEFLATED_FLOOR = 5e-3
#: The leading directions of the features' Gram matrix that are inverted exactly.
CORRELATED = 32
#: The terms of the Krylov sequence that finds those directions, which need only be rough.
CORRELATED_DEPTH = 3
#: A direction whose singular value is below this share of the largest is only rounding.
CORRELATED_CUT = 1e-6
#: Those directions explain part of the Gram matrix's diagonal. At least this share of it counts as
#: unexplained, which keeps single precision stable.
UNEXPLAINED = 0.01

# Their search and rank step.
#: The rank has further to grow if a rank step adds at least one in this many of the vectors sought.
GROWING_ONE_IN = 2
#: The next search is then this many times as wide, so that a high rank takes few iterations.
SEARCH_GROWTH = 2
#: Random sign vectors that measure the rows of a Z whose entries are not at hand. One could cancel.
PROBES = 4
#: The most step sizes that are tried, and the ratio of each to the next. The first usually suits.
RANK_STEP_TRIALS, RANK_STEP_SHRINK = 8, 3.0
#: The usual number of vectors sought beyond the rank. A sparse product with fewer columns is hardly
#: faster.
OVERSAMPLING = 16
#: A search is made wider only while the relative error is below this.
TRUSTED_ERROR = 0.17
#: The terms of a search's Krylov sequence. Values near the threshold decide the gap, so depth pays.
KRYLOV_DEPTH = 6
#: A rank step's size suits this many singular vectors on each side of the threshold.
NEAR_THRESHOLD = 4
#: A column [u; v] is added to another, [u'; v'], if the fit's curvature along uv'ᵀ and u'vᵀ is less
#: than this share of that along uvᵀ, as it is if they belong to separate parts of the data.
DISJOINT = 0.03

# Douglas–Rachford splitting: `splitting`. A *step* takes two proxes, and the *residual* is the
# difference of their results. A *look* makes a candidate, and estimates its gap.
#: The steps whose changes Anderson's method combines.
ANDERSON_MEMORY = 10
#: A singular value below this share of the largest is not taken from the Gram matrix.
GRAM_RESOLUTION = 1e-6
#: The first look comes when the residual is the share FIRST_LOOK of the iterate. An earlier iterate
#: could meet a loose `tol` while its unseen cells are still far off. Another look comes once the
#: residual has fallen far enough for `tol`, or by the factor LOOK_STRIDE. At the latest, each comes
#: after LOOK_INTERVAL steps.
FIRST_LOOK, LOOK_STRIDE, LOOK_INTERVAL = 1e-4, 1e-3, 40
#: The step size is balanced after FIRST_BALANCE steps, and then at intervals that grow by
#: BALANCE_GROWTH. It changes only if it is off by more than the factor BALANCE_BAND, and by no more
#: than the factor BALANCE_REACH.
FIRST_BALANCE, BALANCE_GROWTH, BALANCE_BAND, BALANCE_REACH = 6, 1.3, 1.5, 100.0
#: It gives up if the later half of its steps, and at least SPLITTING_PATIENCE, did not divide the
#: residual by SPLITTING_HEADWAY.
SPLITTING_PATIENCE, SPLITTING_HEADWAY = 100, 2.0
#: The squared scale of an entry that is an unknown of its own, over that of its row of the
#: operator.
ENTRY_SCALE = 0.5
#: "auto" holds X whole only if it has at most SMALL_CELLS cells, or the share DENSE_SHARE is seen.
SMALL_CELLS, DENSE_SHARE = 250_000, 0.25
#: The usual number of steps.
SPLITTING_STEPS = 60
#: The cost of a step, in multiplications of the low-rank solvers: Python's overhead, and the loss's
#: prox for an entry, of which a budget needs several;
SPLITTING_OVERHEAD, WORK_PER_PROX, BUDGET_PROXES = 200_000, 20, 4
#: an eigendecomposition, over the square of its side, which grows by as much again for each block;
WORK_PER_EIGENVALUE, EIGENVALUE_BLOCK = 250, 300
#: and the passes over a cell, and what each row of the Gram matrix adds to those.
WORK_PER_CELL, WORK_PER_DENSE_PRODUCT = 60, 0.3
#: A graph projection's set-up has this overhead, and this cost for each number that it stores. A
#: step costs GRAPH_STEP for each.
GRAPH_SETUP, WORK_PER_STORED, GRAPH_STEP = 6e6, 300, 6

# Giving each separate part of the data its own columns again: `parts`.
#: A singular value below this share of a part's largest adds only rounding to X.
SEPARATED_CUT = 1e-7
#: The most numbers in the factors: a tenth of the largest dense matrix, since a proof makes copies.
SEPARATED_NUMBERS = 20_000_000

# Polishing by Newton's method: `polish`. It works in units in which the candidate has size 1.
# A term is *active* if its entry is at a breakpoint, where the loss is not differentiable. The
# *residual* is that of the optimality conditions.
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
#: With this many active terms for each unknown, as in exact recovery, they are well conditioned.
POLISH_OVERDETERMINED = 2
#: The relative residual that conjugate gradients aim for, and their most steps. Two Newton steps
#: of that accuracy reach full precision.
POLISH_CG_TOL, POLISH_CG_STEPS = 1e-9, 2000
#: The damping grows by this factor each time that a Cholesky factorisation fails.
DAMPING_GROWTH = 10
#: A proof of entries needs a dual with a *margin*: one that is strictly inside its constraints
#: where it can be. These margins are sought in turn, as shares of the largest possible.
DUAL_MARGINS = 3e-2, 1e-3
#: A margin is met once the shortfall is below this, and is given up after so many evaluations or at
#: so small a gradient. Any positive margin serves the proof, so the search can be rough.
DUAL_MARGIN_MET, DUAL_MARGIN_EVALUATIONS, DUAL_MARGIN_GRADIENT = 0.1, 60, 1e-3

# The range of an entry x over all optima: `ranges`. A *tilted* program has t·max(0, x − y) added to
# its objective, for a *tilt* t and an *anchor* y, and the rise in its optimum bounds x. Lengths are
# in units of the spread of the values.
#: Values that are nearly equal count as spread over this share of their size.
RANGE_LEAST_SPREAD = 1e-3
#: What a gap, or a step to the next tilt, may cost an end of the range.
RANGE_ACCURACY = 1e-4
#: The gaps that a tilted program is solved to lie between these. Rounding allows no smaller one.
RANGE_LEAST_TOL, RANGE_MOST_TOL = 1e-12, 0.5
#: Nor is a gap asked for that is below this many times that of the program itself.
RANGE_GAP_FACTOR = 4
#: The most iterations of one tilted solve. One that takes more has usually stalled.
RANGE_ITERATIONS = 100
#: The tilts to try, as powers of 10 in units of the objective. A smaller one moves the optimum
#: less, and needs a smaller gap.
TILT_POWERS = -2.0, -3.5, -5.0, -6.5, -8.0
#: If the first is the best of those, the power is sought up to STEEPEST_POWER, to POWER_ACCURACY.
STEEPEST_POWER, POWER_ACCURACY = 6.0, 0.005
#: An objective near 0 gives the tilts no unit, so it counts as at least this share of the loss
#: at x = 0.
LEAST_OBJECTIVE = 1e-6
#: How far below the entry the anchor is put, in turn. The end of the range must lie between the
#: two, so a bound that is within ANCHOR_CLEARANCE of that depth from the anchor calls for the next.
ANCHOR_DEPTHS, ANCHOR_CLEARANCE = (4.0, 100.0, 1e4), 0.25

# The interior-point method: `interior`. It solves the dual, in which f* is the loss's conjugate.
# The semidefinite constraint has a *node* for each row of W, and is split into blocks, the
# *cliques*. Each step solves a system in the dual's unknowns, whose matrix is the *Newton matrix*.
#: The most steps. From 10 to 40 are usual.
INTERIOR_STEPS = 100
#: The share of the way to the boundary of the cones that a step may go.
FRACTION_TO_BOUNDARY = 0.95
#: The gap is closed to the first share of tol. Columns are then dropped, up to the second share.
FULL_RANK_SHARE, TRUNCATED_SHARE = 1 / 8, 1 / 2
#: The step of a difference quotient of f*, over the distance to the boundary of its domain.
DIFFERENCE_STEP = 2.0**-8
#: The relative amount, 16ε, added to the Newton matrix's diagonal. A degenerate problem needs it.
NEWTON_REGULARISATION = 2.0**-48
#: An equality follows from others if its row's squared distance from their span is below this
#: share.
DEPENDENT_EQUALITY = 1e-12
#: The rows of the Newton matrix that are computed together, so that they stay in cache.
NEWTON_ROWS_AT_ONCE = 64
#: A length that is as good as 0, yet safe to square and to divide by.
SAFE_LENGTH = 1e-150
#: The cost of a step, in multiplications of the first-order solvers: the overhead of a clique;
WORK_PER_CLIQUE = 5e6
#: forming an entry of its Newton matrix, and what each feature adds to that;
WORK_PER_NEWTON_ENTRY, WORK_PER_FEATURE_PRODUCT = 15.0, 0.3
#: and factorising that matrix and finding the scaling, over the cubes of their sides.
WORK_PER_CUBED_UNKNOWN, WORK_PER_CUBED_NODE = 0.02, 5.0
#: About how many of those multiplications are done in a second.
WORK_PER_SECOND = 3e9

# The semidefinite program: `sdp`. It is stated in the *block* WWᵀ, whose dual is the *slack*, and λ
# is the multiplier of the norm. Two libraries solve it: SCS, in *batches* of iterations with a
# candidate after each, and Clarabel.
#: The most batches of SCS, and the first few, in which only candidates of low rank are offered.
SCS_BATCHES, LOW_RANK_BATCHES = 400, 5
#: The iterations in a batch. SCS looks for Ctrl-C in its first iteration and every 25th after it,
#: and forgets one that comes later, so a batch must end on such a look.
SCS_BATCH_LENGTH = 251
#: A batch may take this share of the time that is left at the start, but at least so many seconds.
SCS_TIME_SHARE, SCS_LEAST_SECONDS = 0.25, 1e-3
#: Batches alternate between these: SCS's scale, and whether SCS may change it.
SCS_SCALES = (0.2, True), (0.02, False)
#: With more constraints than this only the first scale is used, since each takes 1.5 kB a row.
SCS_SECOND_SCALE_ROWS = 100_000
#: Both libraries' tolerance. It is out of reach, so that the certificate decides when to stop.
CONIC_TOL = 1e-14
#: The objective's unit in each run of Clarabel, over λ. It stalls if its dual is too small.
CLARABEL_UNITS = 1.0, 0.1, 0.01
#: The least such unit, since a ball that does not bind has λ = 0.
LEAST_OBJECTIVE_UNIT = 1e-10
#: An eigenvalue of the block counts as 0 if it is this far below the slack along its vector.
SDP_RANK_THRESHOLD = 1e-3
#: This share of the mean weight is added to each of the norm's weights, since 0 proves nothing.
LEAST_WEIGHT_SHARE = 1e-12

# The max norm of a given matrix, and its dual norm: `norms`. The norm is found by Newton's method
# on the weights, which a logarithmic *barrier* keeps inside their set. The dual norm is found by an
# *ascent* of ⟨Z, UVᵀ⟩ over factors with rows of bounded length, in *rounds* that each try a proof.
#: The share of tol that each lesser source of error may take, such as a floor under the weights.
SIDE_ERROR_SHARE = 1 / 8
#: The most Newton steps for the norm. From 10 to 25 are usual.
MAX_NORM_STEPS = 150
#: Conjugate gradients for one of them. The limit is reached only when many rows nearly tie, and
#: more accuracy gains nothing while the barrier parameter falls only tenfold in a step.
MAX_NORM_CG_STEPS, MAX_NORM_CG_TOL = 1000, 1e-2
#: Woodbury's identity is used instead, up to this rank of the Hessian and size of its factor.
WOODBURY_RANK, WOODBURY_CELLS = 2000, 30_000_000
#: A step keeps at least this share of the barrier parameter, of each weight and of each slack.
LEAST_SHARE_KEPT = 0.1
#: The barrier aims at this share of the gap or more, since weights that vanish are slow to return.
BARRIER_LAG = 0.02
#: The first rank of the ascent for the dual norm. It is enough for most sides of a few hundred.
ASCENT_FIRST_RANK = 12
#: The most tries of the proof, of which 2 to 5 are usual, and the most steps between two tries.
ASCENT_ROUNDS, ASCENT_STEPS = 60, 500
#: A gradient that is small enough to show whether the rank will do, and one that is only rounding.
ASCENT_FIRST_TARGET, ASCENT_LAST_TARGET = 1e-3, 1e-13
#: A round aims at a gap of this share of tol, so that it is likely to be the last.
ASCENT_TARGET_SHARE = 0.25
#: A gap of this many times the gradient's norm shows that the rank is too low.
ASCENT_SADDLE_RATIO = 100
#: In radians: the step that measures the curvature, and the longest step.
ASCENT_PROBE, ASCENT_LONGEST_STEP = 1e-5, 0.5
#: The first of those shrinks with the shortest row, down to this length. Any shorter measures
#: rounding.
ASCENT_SHORTEST_ROW = 1e-4
#: Dense products are the faster up to this many cells for each entry, plus this many cells.
ASCENT_DENSE_RATIO, ASCENT_DENSE_CELLS = 4, 40_000

# Singular value thresholding of a matrix A: `prox`. A restarted Krylov method refines a *block* of
# vectors until it holds all the singular vectors whose values are above the threshold.
#: A residual of this share of ‖A‖ is converged. That is clear of the rounding in long sums.
SVT_TOL = 1e-12
#: A dense SVD wins up to this many cells, and once a block spans this share of the shorter side.
SVT_DENSE_CELLS, SVT_DENSE_SHARE = 40_000, 0.25
#: The vectors beyond the rank, which speed up the last values above the threshold.
SVT_OVERSAMPLING = 8
#: The Krylov terms between restarts.
SVT_DEPTH = 5
#: After this many restarts the block is taken to end inside a cluster of values, and is widened.
SVT_PATIENCE = 10
