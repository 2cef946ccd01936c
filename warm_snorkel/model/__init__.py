"""The loop that every method shares, and WARM's two methods."""

from warm_snorkel.model.base import ActiveLabelModel
from warm_snorkel.model.inspection.audit import Audit
from warm_snorkel.model.inspection.progress import Progress

__all__ = ["ActiveLabelModel", "Audit", "Progress"]
