"""Samplers for Gaussian mixtures: arrays in, draws out."""
