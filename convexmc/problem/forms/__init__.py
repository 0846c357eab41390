"""The three forms of the completion problem, and each by the name of its parameter."""

from typing import TypeAlias

from convexmc.problem.forms.ball import NormBall as NormBall
from convexmc.problem.forms.base import Form as Form
from convexmc.problem.forms.base import Lines as Lines
from convexmc.problem.forms.base import Measured as Measured
from convexmc.problem.forms.base import Term as Term
from convexmc.problem.forms.min_norm import MinNorm as MinNorm
from convexmc.problem.forms.penalized import Penalized as Penalized

Problem: TypeAlias = Penalized | NormBall | MinNorm

PARAMETERS: dict[str, type[Problem]] = {
    form.parameter_name: form for form in (Penalized, NormBall, MinNorm)
}
