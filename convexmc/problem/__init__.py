"""What is to be solved: observations, losses, norms and forms."""
