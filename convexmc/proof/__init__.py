"""Proven bounds, from any candidate. Nothing here trusts a solver."""
