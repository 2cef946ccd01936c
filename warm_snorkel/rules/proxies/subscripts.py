"""Let `psd[mask]` take a proxy mask. NumPy would ask it for real values, so the bytecode is rewritten."""

from functools import lru_cache
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd
from bytecode import BinaryOp, Bytecode, Instr

from warm_snorkel.rules.proxies.array import Array, real_array
from warm_snorkel.rules.proxies.base import Proxy

_LOC: Any = type(pd.Series(dtype=float).loc)


class SelectedRows(Proxy):
    """`frame[mask]`, of which columns and the length can be used."""

    __slots__ = ("_frame", "_mask")
    rank = 5

    def __init__(self, frame: pd.DataFrame, mask: Array) -> None:
        self.run, self._frame, self._mask = mask.run, frame, mask

    def refuse(self, why: str) -> Any:
        self._mask.refuse(why)

    def __len__(self) -> int:
        return int(self.shape[0])

    @property
    def shape(self) -> tuple[Any, int]:
        return self._mask.count_nonzero(), self._frame.shape[1]

    @property
    def empty(self) -> bool:
        return not self._mask.any()

    def __getitem__(self, name: Any) -> Any:
        if type(name) is not str or name not in self._frame.columns:
            self.refuse("the rows that it selects are used other than by column")
        return subscript(self._frame[name], self._mask)

    def __getattr__(self, name: str) -> Any:
        return self[None if hasattr(pd.DataFrame, name) else name]


def subscript(container: Any, key: Any) -> Any:
    """Give `container[key]`."""
    if type(key) is tuple and key and type(key[0]) is Array:
        if type(container) is _LOC and len(key) == 2:
            return subscript(container.obj, key[0])[key[1]]
        key = key[0] if len(key) == 1 else key
    if type(key) is tuple and type(container) is np.ndarray and key and type(key[-1]) is Array:
        channels = container[(*key[:-1], slice(None))]  # as in `psd[:, mask]`
        mask = key[-1].mask if key[-1].op == "positions" else key[-1]
        if mask is None or any(np.ndim(each) for each in key[:-1]):
            key[-1].refuse("its array is used as an index")
        return subscript(channels, mask.broadcast(channels.shape))
    if type(key) is not Array:
        return container[key]
    mask = key.mask if key.op == "positions" else key
    container = container.obj if type(container) is _LOC else container
    if type(container) is Array:
        return container[mask]
    index = container.index if type(container) in (pd.Series, pd.DataFrame) else None
    is_aligned = index is None or (mask is key and (key.index is None or key.index.equals(index)))
    if mask is None or not mask.is_mask or mask.mask is not None or not is_aligned:
        key.refuse("its array is used as an index")
    if type(container) is pd.DataFrame:
        return SelectedRows(container, mask)
    values = real_array(container) if type(container) in (np.ndarray, pd.Series) else None
    if values is None and isinstance(container, np.ndarray | pd.Series | pd.Index) and container.ndim == 1:
        return SelectedRows(pd.DataFrame(index=range(len(container))), mask)  # times, say, can be counted
    if values is None or values.shape != mask.whole_shape:
        key.refuse("its mask selects from an array of another shape")
    return mask.selected(values.ravel(), index)


class _Subscript:
    def __rmatmul__(self, pair: tuple[Any, Any]) -> Any:
        return subscript(*pair)


_CALL: Any = (("BUILD_TUPLE", 2), ("LOAD_CONST", _Subscript()), ("BINARY_OP", BinaryOp.MATRIX_MULTIPLY))


@lru_cache(maxsize=256)
def with_subscripts(code: CodeType, filename: str) -> CodeType:
    """Rewrite each `a[b]` as `(a, b) @ _Subscript()`. Equal code from two files is cached apart."""
    program = Bytecode.from_code(code)
    steps: list[Any] = []
    for step in program:
        if isinstance(step, Instr) and isinstance(step.arg, CodeType):
            step.arg = with_subscripts(step.arg, filename)
        if isinstance(step, Instr) and getattr(step.arg, "name", step.name) in ("BINARY_SUBSCR", "SUBSCR"):
            steps += [Instr(name, arg, location=step.location) for name, arg in _CALL]
        else:
            steps.append(step)
    program[:] = steps
    return program.to_code()
