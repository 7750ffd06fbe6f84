"""Kernels, kernel sums, bases and searches: arrays in, arrays out."""
