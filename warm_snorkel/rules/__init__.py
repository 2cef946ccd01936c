"""Rules with refinable numbers: the decorator, their parameters, tracing and the applier.

The names outside `__all__` are for the folders above this one, not for users.
"""

from warm_snorkel.rules.applier import ColumnarLFApplier
from warm_snorkel.rules.graph.trace import Comparison as Comparison
from warm_snorkel.rules.graph.trace import RuleTrace as RuleTrace
from warm_snorkel.rules.grid.search import allowed_values as allowed_values
from warm_snorkel.rules.grid.search import best_settings as best_settings
from warm_snorkel.rules.grid.search import breakpoints as breakpoints
from warm_snorkel.rules.grid.search import snapped as snapped
from warm_snorkel.rules.lf.column import column_labeling_function
from warm_snorkel.rules.lf.column import with_class_names as with_class_names
from warm_snorkel.rules.lf.function import SoftLabelingFunction, soft_labeling_function
from warm_snorkel.rules.lf.param import Param
from warm_snorkel.rules.lf.parameter_set import ParameterSet as ParameterSet
from warm_snorkel.rules.lf.pickling import RuleList as RuleList
from warm_snorkel.rules.tracing import check_refinable as check_refinable
from warm_snorkel.rules.tracing import trace_rules as trace_rules

__all__ = [
    "ColumnarLFApplier",
    "Param",
    "SoftLabelingFunction",
    "column_labeling_function",
    "soft_labeling_function",
]
