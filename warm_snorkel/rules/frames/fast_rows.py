"""Rows that read their cells quickly, for bodies that ask nothing else of them."""

from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from warm_snorkel.rules.frames.cells import Table
from warm_snorkel.rules.graph.errors import NeedsSeries
from warm_snorkel.utils.arrays import Positions


class RowProxy:
    """Reads like a row, and refuses the rest of what a Series can do."""

    __slots__ = ()
    _source_table: Table
    _read_cell: Callable[[Any], Any]
    _refuse: Callable[[], NoReturn]

    __class__ = property(lambda row: row._refuse())

    def __getattr__(self, name: str) -> Any:
        return self._read_cell(name) if name in self._source_table.attributes else self._refuse()

    def __getitem__(self, name: Any) -> Any:
        is_cell = type(name) in (str, int) and name in self._source_table.names
        return self._read_cell(name) if is_cell else self._refuse()

    def __contains__(self, name: Any) -> bool:
        return name in self._source_table.df.columns

    def get(self, name: Any, default: Any = None) -> Any:
        return default if type(name) is str and name not in self else self[name]


_BINARY = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor"]
_OTHERS = "setattr setitem delattr delitem len iter bool eq ne lt le gt ge neg abs invert hash"
_OTHERS += " repr str format reduce_ex array dir round"
for _name in (*_BINARY, *(f"r{name}" for name in _BINARY), *_OTHERS.split()):
    setattr(RowProxy, f"__{_name}__", lambda row, *_, **__: row._refuse())


class FastRows:
    """Some rows, for one rule, as objects that read a cell far faster than a Series does.

    Rules that run on the same rows may share the columns that have been `fetched`.
    """

    def __init__(self, table: Table, rows: Positions, fetched: dict[Any, list[Any]]) -> None:
        self.read: set[Any] = set()
        self.refused = False  # stays set, even if a bare `except` swallows the graph break
        owner = self

        class Row(RowProxy):
            __slots__ = ("_at",)
            _at: int
            _source_table = table

            def _refuse(self) -> NoReturn:
                owner.refused = True
                raise NeedsSeries

            if "get" in table.df.columns:
                get: Any = property(_refuse)

            def _read_cell(self, name: Any) -> Any:
                owner.read.add(name)
                if name not in fetched:
                    fetched[name] = table.cells(name, rows)
                return fetched[name][self._at]

            def __getattr__(self, name: str) -> Any:
                if name == "name" and name not in self:
                    column = list(table.df.index.take(rows))
                else:
                    super().__getattr__(name)
                    column = fetched[name]
                setattr(Row, name, property(lambda row: column[row._at]))
                return column[self._at]

        self._row_class = Row
        self._size = len(rows)

    def __iter__(self) -> Iterator[Any]:
        row = self._row_class()  # one object moves along the rows, as in pandas
        move = vars(self._row_class)["_at"].__set__
        for at in range(self._size):
            move(row, at)
            yield row
