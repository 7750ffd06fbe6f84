"""Compiled samplers: arrays in, draws out."""
