"""The deployed model: fit, update, score, predict and package."""
