"""Choosing a model by held-out error, and predicting with the fitted one.

1. `columns` says what each column holds, and `typos` which values are suspect.
2. `folds` holds cells out in the pattern of the holes, and `holdout` compares predictions of them.
3. `search` tries each `Model` along a path of lam, which `curves` follows. A model turns the table,
   through a `Coding` and a `Centering`, into a problem and a `Readout`. It may add `features`, or
   the columns' `covariance`.
4. `fitting` fits the best to all the data, and `classes` adds a softmax for its categories.
5. Every prediction, held out or final, comes from a readout. From the held-out residuals,
   `uncertainty` makes the errors and the intervals of the holes.
"""
