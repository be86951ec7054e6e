"""Preprocessing, the model folder and its declared outputs, prediction, priors, flags and status bits."""
