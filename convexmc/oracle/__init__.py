"""Judge anyone's answer to a problem, with a proven verdict."""

from convexmc.oracle.breakdown import Breakdown
from convexmc.oracle.convergence import Convergence, convergence
from convexmc.oracle.inquiry import Cause
from convexmc.oracle.report import Report, check
from convexmc.oracle.verdict import Verdict

__all__ = ["Breakdown", "Cause", "Convergence", "Report", "Verdict", "check", "convergence"]
