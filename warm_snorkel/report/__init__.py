"""A fitted model as one HTML page, for someone who has to trust the labels."""

from warm_snorkel.report.page import compact_html, report_html, write_report
from warm_snorkel.report.protocol import Inspectable

__all__ = ["Inspectable", "compact_html", "report_html", "write_report"]
