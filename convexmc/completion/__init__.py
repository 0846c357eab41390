"""Choosing a model by held-out error, and predicting with the fitted one.

1. `columns` says what each column holds, and `typos` which values to leave out.
2. `folds` holds cells out in the pattern of the holes, and `holdout` scores predictions of them.
3. `search` tries each `Model` along a path of `validation`. A model turns the table, through a
   `Coding` and a `Centering`, into a problem and a `Readout`.
4. Every prediction, held out or final, comes from a readout. The last one also has the cells that
   `relations` among the columns fix exactly.
"""
