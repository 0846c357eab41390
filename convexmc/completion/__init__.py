"""Choosing a model by held-out error, and predicting with the fitted one.

`search` tries `Model`s along the paths of `validation`, on the folds of `holdout`. A model turns
data into a problem and a `Readout`, the way from that problem's solution back to predictions.
Every prediction, held out or final, comes from a readout.
"""
