"""The durable store of results that are slow or paid for: plain data in SQLite, under hashed keys."""

import hashlib
import json
import os
import re
import sqlite3
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from functools import cache
from math import prod
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle
import numpy as np
from platformdirs import user_cache_path

from warm_snorkel.errors import WarmError, WarmWarning

MAX_BYTES = 2**31
WAIT_SECONDS = 120  # for another process to finish writing
_KEYS_AT_ONCE = 500
_FILE_SUFFIX = re.compile(r"\.\w{1,7}\Z")
_SCHEMA = """
    PRAGMA secure_delete = ON;
    CREATE TABLE IF NOT EXISTS results (space BLOB, key BLOB, is_paid INT, value BLOB, UNIQUE (space, key));
    CREATE INDEX IF NOT EXISTS first_to_go ON results (is_paid);
"""
_USED_BYTES = """
    SELECT (page_count - freelist_count) * page_size
    FROM pragma_page_count, pragma_freelist_count, pragma_page_size
"""
_EVICT = "DELETE FROM results WHERE rowid IN (SELECT rowid FROM results ORDER BY is_paid, rowid LIMIT 16)"

T = TypeVar("T")

_LOCK = threading.Lock()
if hasattr(os, "register_at_fork"):  # a child must inherit neither a held lock nor an open database
    os.register_at_fork(before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_LOCK.release)


class Store:
    """The results of one function or model, each under a key such as a `cell_digest`.

    Parameters
    ----------
    names
        Text and numbers that tell this function from every other. Only their hash is kept.
    is_paid
        If not, the results are the first to go when the store is full, and are held in memory if its file
        cannot be used. Otherwise that is an error.
    """

    def __init__(self, *names: object, is_paid: bool = True) -> None:
        self._space, self._is_paid = _hashed(ascii(names).encode()), is_paid

    def get(self, keys: Iterable[bytes]) -> dict[bytes, Any]:
        """The results of those keys that have one."""
        listed = list(keys)

        def read(database: sqlite3.Connection) -> list[tuple[bytes, bytes]]:
            rows = []
            for start in range(0, len(listed), _KEYS_AT_ONCE):
                some = listed[start : start + _KEYS_AT_ONCE]
                query = f"SELECT key, value FROM results WHERE space = ? AND key IN (?{',?' * len(some[1:])})"
                rows += database.execute(query, [self._space, *some]).fetchall()
            return rows

        return {key: _unpacked(value) for key, value in self._run(read)}

    def put(self, results: Mapping[bytes, Any]) -> None:
        """Keep all of the results or none. They are on disk when this returns.

        A result is None, a number, text, bytes, a NumPy array, or a list, tuple or dict of these.
        Anything else is a `TypeError` that names its type.
        """
        rows = [(self._space, key, self._is_paid, _packed(value)) for key, value in results.items()]

        def write(database: sqlite3.Connection) -> None:
            database.executemany("INSERT OR REPLACE INTO results VALUES (?, ?, ?, ?)", rows)
            while database.execute(_USED_BYTES).fetchone()[0] > MAX_BYTES:
                if not database.execute(_EVICT).rowcount:
                    break

        self._run(write)

    def _run(self, transaction: Callable[[sqlite3.Connection], T]) -> T:
        with _LOCK:
            if path := store_path():
                try:
                    with closing(_opened(path)) as database, database:
                        return transaction(database)
                except (OSError, sqlite3.DatabaseError) as error:
                    message = (
                        f"Cannot use the store of results {path}: {error}. If the file is damaged, delete "
                        "it. Or set WARM_CACHE to another folder, or to 'off'."
                    )
                    if self._is_paid:
                        raise WarmError(message) from error
                    warnings.warn(message, WarmWarning, stacklevel=1)
            with _in_memory() as database:
                return transaction(database)


def store_path() -> Path | None:
    """The store's file, or None if it is turned off, and lasts only as long as the process."""
    folder = os.environ.get("WARM_CACHE", "").strip() or str(user_cache_path("warm-snorkel", appauthor=False))
    if folder.lower() in ("off", "0", "false", "no", "none"):
        return None
    return Path(os.path.expanduser(folder), "results.sqlite")


def cell_digest(cell: Any) -> bytes:
    """A key for a cell. For the path of a file, it covers what the file holds too."""
    text = os.fsdecode(cell) if isinstance(cell, os.PathLike) else cell
    try:
        content = text.encode(errors="surrogatepass") if isinstance(text, str) else cloudpickle.dumps(cell)
        if _names_file(cell):
            with open(cell, "rb") as file:
                content += b"\0" + hashlib.file_digest(file, "sha256").digest()
    except Exception:  # such as an open file, whose result is then computed each time
        return os.urandom(16)
    return _hashed(content)


def _names_file(cell: Any) -> bool:
    if isinstance(cell, str):  # a user's text must not make Windows call a host
        return bool(_FILE_SUFFIX.search(cell[-8:]) and cell[:2].strip("\\/")) and os.path.isfile(cell)
    return isinstance(cell, os.PathLike) and os.path.isfile(cell)


def _hashed(content: bytes) -> bytes:
    return hashlib.blake2b(content, digest_size=16).digest()


def _opened(path: Path) -> sqlite3.Connection:
    """A connection lasts for one transaction, so none is shared by threads or carried through a fork."""
    if not path.exists():
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        path.touch(0o600)  # SQLite gives its journal the same permissions
    database = sqlite3.connect(path, timeout=WAIT_SECONDS, isolation_level="IMMEDIATE")
    try:
        database.executescript(_SCHEMA)
    except sqlite3.DatabaseError:
        database.close()
        raise
    return database


@cache
def _in_memory() -> sqlite3.Connection:
    return sqlite3.connect(":memory:", check_same_thread=False).executescript(_SCHEMA).connection


def _packed(result: Any) -> bytes:
    """A line of JSON, and then the bytes of the arrays."""
    data = bytearray()

    def plain(value: Any) -> Any:
        match value:
            case np.ndarray() if value.dtype == object:
                return {"objects": [value.shape, plain(list(value.flat))]}
            case np.ndarray() | np.number() | np.bool_() if value.dtype.kind != "V":
                data.extend(value.tobytes())
                return {"array": [value.dtype.str, value.shape, len(data) - value.nbytes]}
            case None | int() | float() | str():
                return value
            case bytes():
                return {"bytes": value.hex()}
            case list():
                return [plain(each) for each in value]
            case tuple():
                return {"tuple": plain(list(value))}
            case dict():
                return {"dict": [[plain(key), plain(each)] for key, each in value.items()]}
        raise TypeError(f"a {type(value).__name__} is not plain data")

    return json.dumps(plain(result)).encode() + b"\n" + data


def _unpacked(packed: bytes) -> Any:
    line, _, data = packed.partition(b"\n")

    def value(plain: dict[str, Any]) -> Any:
        match plain.popitem():
            case "array", [dtype, shape, start]:
                return np.frombuffer(data, dtype, prod(shape), start).reshape(shape).copy()[()]
            case "objects", [shape, items]:
                return np.fromiter(items, object).reshape(shape)
            case kind, content:
                readers: dict[str, Any] = {"bytes": bytes.fromhex, "tuple": tuple, "dict": dict}
                return readers[kind](content)

    return json.loads(line, object_hook=value)
