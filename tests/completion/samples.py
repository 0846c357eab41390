"""Small random tables whose truth is known."""

import numpy as np
import pandas as pd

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


def mixed_frame(n=200, seed=0):
    """Columns of every kind that follow two hidden traits, and a copy with holes."""
    rng = np.random.default_rng(seed)
    traits = rng.normal(size=(n, 2))

    def score(*weights):
        return traits @ weights + 0.2 * rng.normal(size=n)

    towns = np.argmax([score(1, 0), score(-1, 1), score(0, -1)], axis=0)
    columns = {
        "height": 170 + 8 * score(1, 0),
        "smoker": np.where(score(0, 1) > 0, "yes", "no"),
        "income": 40 + 9 * score(0.3, 1),
        "visits": pd.array(rng.poisson(np.exp(1 + score(0.6, 0)))),
        "town": np.array(["Ely", "None", "Rye"])[towns],
        "member": (score(1, 1) > 0).astype(object),
    }
    whole = pd.DataFrame(columns)
    return whole, whole.mask(rng.random(whole.shape) < 0.15)
