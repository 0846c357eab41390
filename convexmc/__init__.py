"""Matrix completion with the trace, weighted trace and max norms, with proven optimality gaps."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from convexmc.interface.errors import InfeasibleError, TooLargeError
from convexmc.problem.constraints import Constraints
from convexmc.problem.effects import Effects
from convexmc.problem.features import Features
from convexmc.problem.forms import MinNorm, NormBall, Penalized, Problem
from convexmc.problem.losses import LOSSES, ByColumn
from convexmc.problem.measurements import Measurements
from convexmc.problem.norms import LocalMaxNorm, MaxNorm, Norm, TraceNorm, WeightedTraceNorm
from convexmc.problem.observations import Observations
from convexmc.problem.ordinal import ordinal
from convexmc.problem.solution import NotCertifiedError, Solution
from convexmc.problem.solving import certify, solve
from convexmc.program.candidate import Candidate
from convexmc.program.losses.base import Loss
from convexmc.program.losses.margin import Hinge, Logistic
from convexmc.program.losses.poisson import Poisson
from convexmc.program.losses.residual import Absolute, Huber, Quantile, Squared
from convexmc.program.losses.softmax import Softmax
from convexmc.proof.certificate import Certificate
from convexmc.solvers.choice import SOLVERS
from convexmc.solvers.norms.max_norm import MaxNormProof
from convexmc.solvers.protocol import Status, Step
from convexmc.version import __version__ as __version__

if TYPE_CHECKING:
    from convexmc import plots as plots
    from convexmc import testing as testing
    from convexmc import theory as theory
    from convexmc.checker import Verification
    from convexmc.completion.centering import Centering
    from convexmc.completion.estimator import MatrixCompleter
    from convexmc.completion.result import Completion
    from convexmc.completion.validation import Validation, cross_validate
    from convexmc.files import load, load_readout, read, save
    from convexmc.files.completing import complete
    from convexmc.files.storage import verify
    from convexmc.oracle import Convergence, Report, check, convergence
    from convexmc.problem.paths import path
    from convexmc.problem.ranges import entry_range
    from convexmc.problem.threshold import lam_max
    from convexmc.problem.truth import GroundTruth, ground_truth
    from convexmc.solvers.prox import svt

__all__ = [
    "LOSSES",
    "SOLVERS",
    "Absolute",
    "ByColumn",
    "Candidate",
    "Centering",
    "Certificate",
    "Completion",
    "Constraints",
    "Convergence",
    "Effects",
    "Features",
    "GroundTruth",
    "Hinge",
    "Huber",
    "InfeasibleError",
    "LocalMaxNorm",
    "Logistic",
    "Loss",
    "MatrixCompleter",
    "MaxNorm",
    "MaxNormProof",
    "Measurements",
    "MinNorm",
    "Norm",
    "NormBall",
    "NotCertifiedError",
    "Observations",
    "Penalized",
    "Poisson",
    "Problem",
    "Quantile",
    "Report",
    "Softmax",
    "Solution",
    "Squared",
    "Status",
    "Step",
    "TooLargeError",
    "TraceNorm",
    "Validation",
    "Verification",
    "WeightedTraceNorm",
    "certify",
    "check",
    "complete",
    "convergence",
    "cross_validate",
    "entry_range",
    "ground_truth",
    "lam_max",
    "load",
    "load_readout",
    "ordinal",
    "path",
    "read",
    "save",
    "solve",
    "svt",
    "verify",
]

# These are imported on first use, so that the core loads no pandas, scikit-learn or joblib.
_LAZY = {
    "read": "files",
    "save": "files",
    "load": "files",
    "load_readout": "files",
    "verify": "files.storage",
    "Verification": "checker",
    "check": "oracle",
    "Report": "oracle",
    "convergence": "oracle",
    "Convergence": "oracle",
    "ground_truth": "problem.truth",
    "GroundTruth": "problem.truth",
    "entry_range": "problem.ranges",
    "svt": "solvers.prox",
    "lam_max": "problem.threshold",
    "path": "problem.paths",
    "cross_validate": "completion.validation",
    "complete": "files.completing",
    "Centering": "completion.centering",
    "Completion": "completion.result",
    "Validation": "completion.validation",
    "MatrixCompleter": "completion.estimator",
}
_MODULES = ("plots", "testing", "theory")


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"convexmc.{name}")
    if name not in _LAZY:
        raise AttributeError(f"module 'convexmc' has no attribute {name!r}")
    return getattr(import_module(f"convexmc.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, *_MODULES, "__version__"]
