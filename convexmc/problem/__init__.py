"""What users write: observations, norms, effects and forms. Each problem builds its `Program`."""
