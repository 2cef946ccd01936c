"""Replace a file all at once, so that a failure or a kill leaves the earlier one whole."""

import glob
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

OPEN_FILES = Path("/proc/self/fd")
ABANDONED_AFTER = 600  # seconds without a write


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield the path of a draft, which becomes `path` if the block succeeds. Its name tells no format."""
    target = Path(path).resolve()
    named = target.with_name(f".{target.name}.{secrets.token_hex(4)}.draft")
    descriptor = None
    try:
        _remove_abandoned(target)
        descriptor = _open_unnamed(target.parent)
        draft = named if descriptor is None else OPEN_FILES / str(descriptor)
        if descriptor is None:
            draft.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if descriptor is not None:
            # An absolute path ignores the descriptor, but without one Python would not follow the link.
            os.link(draft, named, src_dir_fd=descriptor)
        named.replace(target)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, os.strerror(error.errno), os.fspath(path)) from None
    finally:
        if descriptor is not None:
            os.close(descriptor)
        with suppress(OSError):
            named.unlink()


def _open_unnamed(folder: Path) -> int | None:
    """A file that vanishes with the process unless it is given a name, where the system has such files."""
    if hasattr(os, "O_TMPFILE") and OPEN_FILES.is_dir():
        with suppress(OSError):
            return os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666)
    return None


def _remove_abandoned(target: Path) -> None:
    """Clear away the drafts that a kill left on a system without unnamed files."""
    for draft in target.parent.glob(f".{glob.escape(target.name)}.{'[0-9a-f]' * 8}.draft"):
        with suppress(OSError):
            if time.time() - draft.stat().st_mtime > ABANDONED_AFTER:
                draft.unlink()
