"""Proven bounds on how far an answer is from every optimum, from any candidate.

`lifted` is a program with its norm written out as more terms, and `lifting` makes one of any
program. `theorem` is the argument, and `verified` holds the linear algebra that it rests on.
`distances` draws the consequences for predictions. `tilting` bounds one entry with no assumption.
"""
