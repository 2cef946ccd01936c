"""Replace a file all at once, so that a failure or a kill leaves the earlier one whole."""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str], *, private: bool = False) -> Iterator[Path]:
    """Yield the path of a draft, which becomes `path` if the block succeeds. Its name tells no format.

    The new file has the permissions of the one it replaces, or if `private`, is for its owner alone.
    """
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.draft")
    try:
        mode = 0o600 if private else None
        if not private and target.exists():
            mode = stat.S_IMODE(target.stat().st_mode)
        draft.touch(0o666 if mode is None else 0o600, exist_ok=False)
        if mode is not None:
            draft.chmod(mode)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(target)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, os.strerror(error.errno), os.fspath(path)) from None
    finally:
        with suppress(OSError):
            draft.unlink()
