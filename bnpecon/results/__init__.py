"""The container of a fit, under both generations of ArviZ, and its files."""

from bnpecon.results.container import Result, build, groups_of, options_of, with_groups
from bnpecon.results.files import load, save

__all__ = ["Result", "build", "groups_of", "load", "options_of", "save", "with_groups"]
