"""The max norm of one given matrix, and its dual norm, each of which takes an optimisation."""
