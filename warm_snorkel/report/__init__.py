"""A fitted model as one HTML page that a clinician can audit."""

from warm_snorkel.report.page import compact_html, report_html, write_report

__all__ = ["compact_html", "report_html", "write_report"]
