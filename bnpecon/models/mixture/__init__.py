"""Gaussian mixtures with a fixed number of components, or with a Dirichlet process prior."""
