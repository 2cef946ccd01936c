"""A frame that is meant to be read. Whatever is made from it is a plain one."""

from html import escape
from typing import Any

import pandas as pd

STYLE = """<style>
.warm-readable table.dataframe :is(th, td) { max-width: none; text-align: start; vertical-align: top; }
.warm-readable small { display: block; opacity: 0.7; white-space: nowrap; }
</style>"""
QUALIFIERS = ("low", "high", "before")


class Readable(pd.DataFrame):
    """Shows its sentences whole. To fit a notebook's page, `weight_low` and its like stand under `weight`."""

    def __repr__(self) -> str:
        with pd.option_context("display.max_colwidth", None):
            return super().__repr__()

    def _repr_html_(self) -> str:
        cells = self.map(_html).rename(columns=_html).astype(object)
        for name in [*cells.columns]:
            parent, _, qualifier = name.rpartition("_<wbr>")
            if qualifier in QUALIFIERS and parent in cells:
                cells[parent] += f"<small>_{qualifier} " + cells.pop(name) + "</small>"
        with pd.option_context("display.max_colwidth", None):
            table = cells.rename(index=_html).to_html(
                escape=False, max_rows=pd.get_option("display.max_rows")
            )
        return f'<div class="warm-readable">{STYLE}{table}</div>'


def _html(value: Any) -> str:
    text = escape(f"{value:.3f}" if isinstance(value, float) else str(value)).replace("_", "_<wbr>")
    return text.replace("$", "<span>$</span>")  # or JupyterLab would see a formula between two of them
