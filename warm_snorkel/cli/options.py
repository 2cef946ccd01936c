"""The arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Table = Annotated[
    Path, typer.Argument(metavar="TABLE", help="A CSV, TSV, Excel, Parquet or JSON Lines file.")
]
Rules = Annotated[
    Path, typer.Option("--rules", metavar="FILE", help="A Python file that lists its rules in lfs.")
]
Id = Annotated[
    str | None,
    typer.Option(
        "--id",
        metavar="COL",
        help="The id column. By default the one that the answers use, or a column named id, or row numbers.",
    ),
]
Features = Annotated[
    str | None,
    typer.Option("--features", metavar="A,B", help="Columns to learn from beside the rules, or all."),
]
HiddenGold = Annotated[
    str | None,
    typer.Option(
        "--gold", metavar="COL", help="A column of known labels, to keep from the model and the expert."
    ),
]
Method = Annotated[
    str, typer.Option("--method", metavar="NAME", help="bayes, paper, active-weasul, nashaat or astra.")
]
Seed = Annotated[
    int, typer.Option("--seed", min=0, max=2**32 - 1, metavar="N", help="Seed of any random choice.")
]
Report = Annotated[
    Path | None, typer.Option("--report", metavar="FILE", help="Also write the report, one HTML page.")
]
