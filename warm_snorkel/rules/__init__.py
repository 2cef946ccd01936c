"""Rules with refinable numbers: the decorator, their parameters, tracing and the applier."""

from warm_snorkel.rules.applier import ColumnarLFApplier
from warm_snorkel.rules.graph.trace import Comparison, RuleTrace, SolvedThreshold, Term
from warm_snorkel.rules.grid.search import allowed_values, best_settings, breakpoints, snapped
from warm_snorkel.rules.lf.function import SoftLabelingFunction, soft_labeling_function
from warm_snorkel.rules.lf.param import Param
from warm_snorkel.rules.lf.parameter_set import ParameterSet
from warm_snorkel.rules.lf.pickling import RuleList
from warm_snorkel.rules.tracing import check_refinable, trace_rules

Cut = SolvedThreshold  # its released name

__all__ = [
    "ColumnarLFApplier",
    "Comparison",
    "Cut",
    "Param",
    "ParameterSet",
    "RuleList",
    "RuleTrace",
    "SoftLabelingFunction",
    "SolvedThreshold",
    "Term",
    "allowed_values",
    "best_settings",
    "breakpoints",
    "check_refinable",
    "snapped",
    "soft_labeling_function",
    "trace_rules",
]
