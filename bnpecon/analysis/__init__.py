"""The verbs, each written once for all fits."""
