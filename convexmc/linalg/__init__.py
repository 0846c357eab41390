"""Numerical linear algebra: products, the partial SVD, and bounds that allow for rounding."""
