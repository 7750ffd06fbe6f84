"""A test of a simpler model against a fit's, by wild bootstrap."""

from bnpecon.analysis.specification.bootstrap import specification_test

__all__ = ["specification_test"]
