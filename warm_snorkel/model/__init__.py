"""`WARMLabelModel`, and the loop that every method shares."""

from warm_snorkel.model.base import ActiveLabelModel
from warm_snorkel.model.inspection.audit import Audit
from warm_snorkel.model.inspection.progress import Progress
from warm_snorkel.model.label_model import WARMLabelModel

__all__ = ["ActiveLabelModel", "Audit", "Progress", "WARMLabelModel"]
