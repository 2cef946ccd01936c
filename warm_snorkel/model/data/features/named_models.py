"""Loads the text or vision model that a hub name or a folder stands for."""

from functools import lru_cache
from pathlib import Path

from warm_snorkel.errors import WarmError
from warm_snorkel.model.data.features.image_encoder import ImageEncoder
from warm_snorkel.model.data.features.sentence_encoder import SentenceEncoder
from warm_snorkel.utils.concurrency.random_state import global_generators_restored

Encoder = SentenceEncoder | ImageEncoder


def model_key(name: str) -> tuple[str, int]:
    """What tells one model from another. A folder holds another once it is written to."""
    if (folder := Path(name).expanduser()).is_dir():
        written = (path.stat().st_mtime_ns for path in folder.glob("**/*") if path.is_file())
        return str(folder.resolve()), max(written, default=0)
    if folder.is_absolute() or name.startswith(".") or folder.exists():
        raise WarmError(f"Embed's model {name!r} is not a folder. Give a model's folder, or its hub name.")
    return name, 0


def load_encoder(name: str, progress_bar: bool) -> Encoder:
    try:
        import sentence_transformers  # noqa: F401
        from transformers.utils import logging
    except ImportError as error:
        raise WarmError(
            "Embed needs sentence-transformers. Install it with: pip install 'warm-snorkel[embed]'"
        ) from error
    with global_generators_restored():  # which also makes threads take turns
        if must_hide := not progress_bar and logging.is_progress_bar_enabled():
            logging.disable_progress_bar()
        try:
            return _loaded(*model_key(name))
        finally:
            if must_hide:
                logging.enable_progress_bar()


@lru_cache(maxsize=4)
def _loaded(name: str, written: int) -> Encoder:
    for is_offline in (True, False):  # a model that was downloaded before needs no network
        try:
            if _has(name, "preprocessor_config.json", is_offline) and not _has(
                name, "modules.json", is_offline
            ):
                return ImageEncoder(name, is_offline)
            return SentenceEncoder(name, is_offline)
        except Exception as error:
            failure = error
    raise WarmError(
        f"Cannot load the embedding model {name!r}. Check its name and the network, or give a folder that "
        f"holds it. {type(failure).__name__}: {str(failure).strip().partition(chr(10))[0]}"
    ) from failure


def _has(name: str, file: str, is_offline: bool) -> bool:
    from transformers.utils import cached_file

    try:
        return bool(cached_file(name, file, local_files_only=is_offline))
    except OSError:
        return False
