"""Proven bounds on how far an answer is from every optimum, from any candidate.

The manual's page "The proof of entries" has the argument in full. Numbers such as (7) refer to its
equations.

| module | job |
|---|---|
| `optima` | the findings, and `locate`, which gathers them |
| `lifted` | a program in G = WWᵀ, whose norm is written out as more terms |
| `lifting` | makes one from any program, in well-scaled units |
| `growth` | encloses each term's subgradient and curvature near a candidate |
| `face` | verifies the theorem's assumptions on the subspace of a candidate |
| `theorem` | turns the residuals of the optimality conditions into a distance |
| `convexity` | bounds the entries in which the loss is strongly convex, with no assumption on X |
| `block` | the part of a max-norm problem that the theorem can hold, where it cannot hold all |
| `verified` | the linear algebra that those rest on |
| `distances` | what the distance says about predictions, and about other answers |
| `tilting` | bounds one entry with no assumption at all |
"""
