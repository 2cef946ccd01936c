"""What the commands print, and how they end."""

import io
import re
import sys
import textwrap
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from warm_snorkel.errors import WarmError, WarmWarning
from warm_snorkel.utils.names import fold

Reply = TypeVar("Reply")
EXAMPLE_WIDTH = 160

# A terminal would obey these instead of showing them.
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def run(app: typer.Typer) -> None:
    """Run `app`. A user's mistake ends it with one message, no traceback and exit status 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a row may hold what the terminal cannot encode
    with warnings.catch_warnings():
        show_others = warnings.showwarning
        shown: set[str] = set()  # `ask` reads its answers again after each one

        def show(message: Warning | str, category: type[Warning], *where: Any, **more: Any) -> None:
            if not issubclass(category, WarmWarning):
                show_others(message, category, *where, **more)
            elif str(message) not in shown:
                shown.add(str(message))
                typer.echo(f"Warning: {printable(message)}", err=True)

        warnings.showwarning = show
        try:
            app()
        except (WarmError, OSError) as error:
            typer.echo(f"Error: {describe(error)}", err=True)
            raise SystemExit(1) from None


def describe(error: Exception) -> str:
    """An error's message, without Python's error numbers."""
    if isinstance(error, OSError) and error.strerror:
        name = error.filename2 or error.filename
        return printable(f"{name}: {error.strerror}." if name else f"{error.strerror}.")
    return printable(error)


def printable(value: object) -> str:
    """Text that a terminal shows as it is."""
    return CONTROL.sub("\ufffd", str(value).replace("\r\n", "\n"))


def say(message: str = "", style: str = "") -> None:
    """Print a line. Users' text in it is never read as markup."""
    Console(soft_wrap=True).print(Text(printable(message), style))


def tell(notes: Iterable[str]) -> None:
    for note in notes:
        say(note)


def read_reply(
    choices: Iterable[str],
    replies: Mapping[str, Reply],
    at_end: Reply,
    *,
    by_key: bool = True,
    search: Callable[[str], list[str]] = lambda typed: [],
    parse: Callable[[str], Reply | None] = lambda typed: None,
) -> Reply:
    """Show `choices`, and read one key on a terminal, or else one line. Part of a reply starts a `search`.

    `parse` may make a reply of what is none of the `replies`.
    """
    by_key = by_key and sys.stdin.isatty()
    say("   ".join(choices) + ("" if by_key else "   (then Enter)"), "cyan")
    while True:
        try:
            typed = fold(typer.getchar() if by_key else input())
        except EOFError:
            return at_end
        if typed in replies:
            return replies[typed]
        if not typed:
            continue
        if (parsed := parse(typed)) is not None:
            return parsed
        if found := search(typed):
            say("   ".join(found), "cyan")
        else:
            say(f"{typed!r} is not one of the choices.", "yellow")


def choose(question: str, *words: str) -> str:
    """One of the `words` or "quit", each typed in full or by its first letter."""
    say(question)
    by_key = {word[0]: word for word in (*words, "quit")}
    replies = by_key | {word: word for word in by_key.values()}
    return read_reply(map(" ".join, by_key.items()), replies, "quit")


def show_example(text: str, start: str = "") -> None:
    say(f"  {start}{textwrap.shorten(text, EXAMPLE_WIDTH, placeholder='...')}", "dim")


def show_table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, text_columns: int = 1) -> None:
    """Print a table whose columns after the first `text_columns` are figures."""
    table = Table(box=box.SIMPLE_HEAD, show_header=any(headings), pad_edge=False, show_edge=False)
    for position, heading in enumerate(headings):
        justify: Any = "left" if position < text_columns else "right"
        table.add_column(Text(printable(heading)), justify=justify, overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console().print(table)
    say()
