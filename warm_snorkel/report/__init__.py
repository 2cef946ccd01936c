"""A fitted model as one HTML page, for someone who has to trust the labels."""

from abc import ABC
from collections.abc import Callable

import pandas as pd

from warm_snorkel.model.inspection.calls import InspectableModel
from warm_snorkel.report.page import compact_html, report_html, write_report

__all__ = ["Inspectable", "compact_html", "report_html", "write_report"]


class Inspectable(ABC):
    """The models that have a report."""

    changes: Callable[[], pd.DataFrame]


Inspectable.register(InspectableModel)
