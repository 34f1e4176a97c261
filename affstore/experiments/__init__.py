"""Folds, training, sweeps, scores and significance: where stored data meets the models."""
