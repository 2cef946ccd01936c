"""Rules with refinable numbers: the decorator, their parameters, tracing and the applier."""

from warm_snorkel.rules.applier import ColumnarLFApplier
from warm_snorkel.rules.function import SoftLabelingFunction, soft_labeling_function
from warm_snorkel.rules.parameters import ParameterSet
from warm_snorkel.rules.pickling import RuleList
from warm_snorkel.rules.traces import Comparison, Cut, RuleTrace, Term
from warm_snorkel.rules.tracing import check_refinable, trace_rules
from warm_snorkel.rules.values import Param

__all__ = [
    "ColumnarLFApplier",
    "Comparison",
    "Cut",
    "Param",
    "ParameterSet",
    "RuleList",
    "RuleTrace",
    "SoftLabelingFunction",
    "Term",
    "check_refinable",
    "soft_labeling_function",
    "trace_rules",
]
