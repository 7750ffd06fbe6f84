"""Regression with the smoothness prior."""
