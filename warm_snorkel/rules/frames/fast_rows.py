"""Rows that read their cells quickly, for bodies that ask nothing else of them."""

from collections.abc import Iterator
from typing import Any, NoReturn

from warm_snorkel.rules.frames.cells import Table
from warm_snorkel.rules.graph.errors import NeedsSeries
from warm_snorkel.utils.arrays import Positions


class RowProxy:
    """Reads like a row, and refuses the rest of what a Series can do."""

    __slots__ = ()

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError

    def get(self: Any, name: Any, default: Any = None) -> Any:
        return default if type(name) is str and name not in self else self[name]

    def __init_subclass__(cls) -> None:
        if "_refuse" not in vars(cls):
            return
        operators = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor"]
        others = "setattr setitem delattr delitem len iter bool eq ne lt le gt ge neg abs invert hash"
        others += " repr str format reduce_ex array dir round"
        for name in operators + [f"r{name}" for name in operators] + others.split():
            setattr(cls, f"__{name}__", cls._refuse)


class FastRows:
    """Some rows as objects that read a cell far faster than a Series does."""

    def __init__(self, table: Table, rows: Positions) -> None:
        self.read: set[Any] = set()
        self.refused = False  # stays set, even if a bare `except` swallows the graph break
        owner = self
        fetched: dict[Any, list[Any]] = {}

        def cells(name: Any) -> list[Any]:
            owner.read.add(name)
            if name not in fetched:
                fetched[name] = table.cells(name, rows)
            return fetched[name]

        class Row(RowProxy):
            __slots__ = ("_at",)
            _at: int

            def _refuse(self, *_: Any, **__: Any) -> NoReturn:
                owner.refused = True
                raise NeedsSeries("")

            __class__ = property(_refuse)
            if "get" in table.df.columns:
                get: Any = property(_refuse)

            def __getattr__(self, name: str) -> Any:
                if name in table.attributes:
                    column = cells(name)
                elif name == "name" and name not in table.df.columns:
                    column = list(table.df.index.take(rows))
                else:
                    self._refuse()
                setattr(Row, name, property(lambda row: column[row._at]))
                return column[self._at]

            def __getitem__(self, name: Any) -> Any:
                if type(name) not in (str, int) or name not in table.names:
                    self._refuse()
                return cells(name)[self._at]

            def __contains__(self, name: Any) -> bool:
                return name in table.df.columns

        self._row_class = Row
        self._size = len(rows)

    def reset(self) -> None:
        """Forget what the last rule read, before the next one starts."""
        for name in self.read:
            if isinstance(vars(self._row_class).get(name), property):
                delattr(self._row_class, name)
        self.read, self.refused = set(), False

    def __iter__(self) -> Iterator[Any]:
        row = self._row_class()  # one object moves along the rows, as in pandas
        move = vars(self._row_class)["_at"].__set__
        for at in range(self._size):
            move(row, at)
            yield row
