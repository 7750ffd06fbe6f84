"""The array code of kernel densities: kernels, sums, bandwidth rules and cross-validation."""
