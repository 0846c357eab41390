"""Proven bounds on how far an answer is from every optimum, from any candidate.

| module | job |
|---|---|
| `lifted` | a program in G = WWᵀ, whose norm is written out as more terms |
| `lifting` | makes one from any program, in well-scaled units |
| `face` | verifies the theorem's assumptions on the subspace of a candidate |
| `growth` | encloses each term's subgradient and curvature near a candidate |
| `theorem` | turns the residuals of the optimality conditions into a distance |
| `verified` | the linear algebra that those rest on |
| `distances` | what the distance says about predictions, and about other answers |
| `tilting` | bounds one entry with no assumption at all |
"""
