"""Small random tables whose truth is known."""

import numpy as np

import convexmc as cm


def low_rank(shape=(24, 16), rank=2, noise=0.3, share=0.7, seed=0):
    """A matrix with entries of size about 1, and a noisy copy of it with NaN in its holes."""
    rng = np.random.default_rng(seed)
    left, right = (rng.normal(size=(side, rank)) for side in shape)
    right /= np.linalg.norm(right, axis=1, keepdims=True)  # so that the columns share one unit
    truth = left @ right.T
    return truth, np.where(
        rng.random(shape) < share, truth + noise * rng.normal(size=shape), np.nan
    )


def noisy_data(**options):
    return cm.Observations.from_dense(low_rank(**options)[1])


def rms(differences):
    return np.sqrt(np.mean(np.square(differences)))
