"""The augmented Lagrangian method on low-rank factors, behind "proximal" and "factored".

Read `lagrangian` for what is minimised, `loop` for how, and `tuning` for every tuned number.
"""
