"""From a formula and a data frame to checked arrays."""

from bnpecon.intake.evaluator import Evaluator
from bnpecon.intake.prepare import prepare
from bnpecon.intake.sample import Sample
from bnpecon.intake.survey import Survey
from bnpecon.intake.variable import Variable

__all__ = ["Evaluator", "Sample", "Survey", "Variable", "prepare"]
