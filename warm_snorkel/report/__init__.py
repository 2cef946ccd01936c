"""A fitted model as one HTML page, for someone who has to trust the labels."""

from warm_snorkel.model.inspection.calls import InspectableModel as Inspectable
from warm_snorkel.report.page import compact_html, report_html, write_report

__all__ = ["Inspectable", "compact_html", "report_html", "write_report"]
