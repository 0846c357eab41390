"""Proven bounds on how far a matrix is from every optimum, from any candidate.

`program` is one kind of semidefinite program, and `lifting` writes every problem as that kind.
`theorem` is the argument, and `verified` holds the linear algebra that it rests on.
"""
