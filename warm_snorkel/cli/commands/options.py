"""The arguments that several commands share."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

Table = Annotated[
    Path, typer.Argument(metavar="TABLE", help="A CSV, TSV, Excel, Parquet or JSON Lines file.")
]
Rules = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A Python file that lists its rules in lfs.")
]
Answers = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="FILE",
        help="The answers so far, with the settings that warm ask used. Repeat it for several files.",
    ),
]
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


def text(metavar: str, help: str) -> Any:
    return Annotated[str | None, typer.Option(metavar=metavar, help=help)]


def repeated(metavar: str, help: str) -> Any:
    return Annotated[list[str] | None, typer.Option(metavar=metavar, help=help)]


# The flag of each field of `Settings`.
FLAGS = {
    "votes": repeated(
        "COL", "A column of class names or ids to use as a rule, such as a model's. May be repeated."
    ),
    "classes": repeated("A,B", "The classes; by default those of the rules or the votes. ...,NEW adds one."),
    "merge": repeated("OLD=KEPT", "Rename a class, or merge it into another. Its answers follow."),
    "id": text(
        "COL", "The id column. By default the one that the answers use, or a column named id, or row numbers."
    ),
    "gold": text("COL", "A column of known labels, to keep from the model and the expert."),
    "encoding": text("NAME", "The text encoding of the table and the answers, such as cp1251."),
    "features": text("A,B", "Columns to learn from beside the rules, or all, or none."),
    "embed": repeated("COL", "A text column whose meaning is a feature; or none. It may be repeated."),
    "embed_model": text("NAME", "For --embed: a text or vision model, or its folder."),
    "costs": repeated(
        "CLASS=N", "Missing a row of this class costs N times another error. Or balanced, or none."
    ),
    "class_balance": repeated("CLASS=SHARE", "The classes' shares, if known: disease=0.1, or 0.9,0.1."),
    "method": text("NAME", "bayes (the default), paper, active-weasul, nashaat or astra."),
    "seed": Annotated[
        int | None,
        typer.Option(min=0, max=2**32 - 1, metavar="N", help="Seed of any random choice; 0 by default."),
    ],
    "show": text("A,B", "Show only these columns."),
    "image": text("COL", "A column of images' paths, to show."),
    "blind": Annotated[bool | None, typer.Option(help="Hide the rules' votes from the expert.")],
    "tag": text("NAME", "The Choices or Taxonomy tag, if several fit the classes."),
}
JOB = ("votes", "classes", "merge", "id", "gold")
MODEL = ("features", "embed", "embed_model", "costs", "class_balance", "method", "seed")


def taking(*names: str, **reworded: Any) -> Callable[[Any], Any]:
    """Give a command these `FLAGS`, and the `reworded` ones. They reach it as its `**flags`."""

    def decorate(command: Any) -> Any:
        *own, _ = inspect.signature(command).parameters.values()
        flags = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=flag)
            for name, flag in ({name: FLAGS[name] for name in names} | reworded).items()
        ]
        command.__signature__ = inspect.Signature([*own, *flags])
        return command

    return decorate
