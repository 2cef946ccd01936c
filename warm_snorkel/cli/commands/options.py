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
    typer.Option(
        "--features", metavar="A,B", help="Columns to learn from beside the rules, or all, or none."
    ),
]
HiddenGold = Annotated[
    str | None,
    typer.Option(
        "--gold", metavar="COL", help="A column of known labels, to keep from the model and the expert."
    ),
]
_METHOD = typer.Option(
    "--method", metavar="NAME", help="bayes (the default), paper, active-weasul, nashaat or astra."
)
Method = Annotated[str, _METHOD]
MethodIfGiven = Annotated[str | None, _METHOD]
Seed = Annotated[
    int | None,
    typer.Option(
        "--seed", min=0, max=2**32 - 1, metavar="N", help="Seed of any random choice; 0 by default."
    ),
]
Answers = Annotated[
    list[Path] | None,
    typer.Option(
        "--answers",
        metavar="FILE",
        help="The answers so far, with the settings that warm ask used. Repeat it for several files.",
    ),
]
Report = Annotated[
    Path | None, typer.Option("--report", metavar="FILE", help="Also write the report, one HTML page.")
]
