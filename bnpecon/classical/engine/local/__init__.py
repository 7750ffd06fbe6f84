"""Local polynomial regression: fits, criteria and the choice of bandwidths."""
