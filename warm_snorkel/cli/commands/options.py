"""The arguments that several commands share."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from warm_snorkel.files.settings import Settings

Table = Annotated[
    Path, typer.Argument(metavar="TABLE", help="A CSV, TSV, Excel, Parquet or JSON Lines file.")
]
Rules = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A Python file that lists its rules in lfs.")
]
Votes = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COL",
        help="A column of class names or ids to use as a rule, such as a model's. May be repeated.",
    ),
]
Classes = Annotated[
    list[str] | None,
    typer.Option(
        metavar="A,B", help="The classes; by default those of the rules or the votes. ...,NEW adds one."
    ),
]
Merge = Annotated[
    list[str] | None,
    typer.Option(metavar="OLD=KEPT", help="Rename a class, or merge it into another. Its answers follow."),
]
Id = Annotated[
    str | None,
    typer.Option(
        "--id",
        metavar="COL",
        help="The id column. By default the one that the answers use, or a column named id, or row numbers.",
    ),
]
Encoding = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The text encoding of the table and the answers, such as cp1251."),
]
Features = Annotated[
    str | None, typer.Option(metavar="A,B", help="Columns to learn from beside the rules, or all, or none.")
]
HiddenGold = Annotated[
    str | None,
    typer.Option(metavar="COL", help="A column of known labels, to keep from the model and the expert."),
]
MethodIfGiven = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="bayes (the default), paper, active-weasul, nashaat or astra."),
]
Seed = Annotated[
    int | None,
    typer.Option(min=0, max=2**32 - 1, metavar="N", help="Seed of any random choice; 0 by default."),
]
Answers = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="FILE",
        help="The answers so far, with the settings that warm ask used. Repeat it for several files.",
    ),
]
Image = Annotated[str | None, typer.Option(metavar="COL", help="A column of images' paths, to show.")]
Audit = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="Measure the labels: ask about random rows until N are answered."),
]
Recheck = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="Ask again about the N answers that the labels lean on most."),
]
Report = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the report, one HTML page.")]
Quotes = Annotated[bool, typer.Option(help="Let the report quote a few rows of text.")]
Out = Annotated[Path, typer.Option(metavar="FILE", help="The labels: .csv, .tsv, .xlsx, .parquet or .jsonl.")]
Embed = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COL", help="A text column whose meaning is a feature; or none. It may be repeated."
    ),
]
EmbedModel = Annotated[
    str | None, typer.Option(metavar="NAME", help="For --embed: a text or vision model, or its folder.")
]
Costs = Annotated[
    list[str] | None,
    typer.Option(
        metavar="CLASS=N",
        help="Missing a row of this class costs N times another error. Or balanced, or none.",
    ),
]
ClassBalance = Annotated[
    list[str] | None,
    typer.Option(metavar="CLASS=SHARE", help="The classes' shares, if known: disease=0.1, or 0.9,0.1."),
]


def settings_in(arguments: Mapping[str, Any]) -> "Settings":
    """The shared options among a command's arguments."""
    from warm_snorkel.files.settings import EXAMPLES, Settings

    given = {name: arguments.get("id_column" if name == "id" else name) for name in EXAMPLES}
    return Settings(**{name: ",".join(v) or None if isinstance(v, list) else v for name, v in given.items()})  # type: ignore[arg-type]
