"""Comparing label distribution methods by cross-validation."""

from hashldl.evaluation.audits import Audit, audit
from hashldl.evaluation.cross_validation import Comparison, compare
from hashldl.evaluation.methods import DEFAULT_METHODS, METHODS, PAPER_METHODS, method
from hashldl.evaluation.reports import FORMATS, report, terminal_tables
from hashldl.evaluation.results import Result

__all__ = [
    "DEFAULT_METHODS",
    "FORMATS",
    "METHODS",
    "PAPER_METHODS",
    "Audit",
    "Comparison",
    "Result",
    "audit",
    "compare",
    "method",
    "report",
    "terminal_tables",
]
