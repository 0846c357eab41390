"""The errors that bad input can raise, besides ValueError itself."""


class InfeasibleError(ValueError):
    """No matrix meets the loss budget of a `MinNorm` problem."""


class TooLargeError(ValueError):
    """The input is past a size limit. The message says what to use instead."""
