"""Samplers for regression with the smoothness prior, on standardised sufficient statistics."""
