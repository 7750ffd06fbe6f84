"""Bayesian models, each with a PyMC factory and hand-written samplers."""
