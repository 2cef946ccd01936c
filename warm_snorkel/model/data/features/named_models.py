"""The text or vision model that a hub name or a folder stands for. It is loaded only to embed a new cell."""

import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Self

import torch

from warm_snorkel.errors import WarmError
from warm_snorkel.model.data.features import quantized_encoder
from warm_snorkel.model.data.features.image_encoder import ImageEncoder
from warm_snorkel.model.data.features.sentence_encoder import SentenceEncoder, has_native_bfloat16
from warm_snorkel.model.data.features.text_encoder import TextEncoder
from warm_snorkel.utils.concurrency.random_state import global_generators_restored

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"

Encoder = TextEncoder | ImageEncoder


@dataclass(frozen=True)
class NamedModel:
    name: str
    folder: Path | None  # None until it is downloaded, or if the hub's cache has it under another name
    stamps: tuple[
        tuple[int, int], ...
    ] = ()  # of a user's files: a folder holds another once it is written to

    @classmethod
    def of(cls, name: str, is_quantized: bool) -> Self:
        if (folder := Path(name).expanduser()).is_dir():
            files = [path.stat() for path in sorted(folder.glob("**/*")) if path.is_file()]
            stamps = tuple((each.st_mtime_ns, each.st_ctime_ns) for each in files)
            return cls(str(folder.resolve()), folder.resolve(), stamps)
        if folder.is_absolute() or name.startswith(".") or folder.exists():
            raise WarmError(
                f"Embed's model {name!r} is not a folder. Give a model's folder, or its hub name."
            )
        if is_quantized:
            return cls(quantized_encoder.HUB_NAME, _quantized_files()[1].parents[1])
        if _downloaded(name) is None:
            cls(name, None).encoder(progress_bar=False)
        return cls(name, _downloaded(name))

    @property
    def reads_images(self) -> bool:
        if self.folder is None:
            return isinstance(self.encoder(False), ImageEncoder)
        return _is_vision_model(self.folder)

    def encoder(self, progress_bar: bool) -> Encoder:
        with global_generators_restored():  # which also makes threads take turns
            if self.name == quantized_encoder.HUB_NAME:
                return _loaded_quantized()
            _check_installed("sentence_transformers")
            from transformers.utils import logging

            if must_hide := not progress_bar and logging.is_progress_bar_enabled():
                logging.disable_progress_bar()
            try:
                return _loaded(self.name, self.stamps)
            finally:
                if must_hide:
                    logging.enable_progress_bar()


def suits_quantized(name: object) -> bool:
    """Whether the default model's 8-bit copy is the quickest way to run `name` here, and can be had."""
    has_gpu = torch.cuda.is_available() or torch.backends.mps.is_available()
    return name == DEFAULT_MODEL and not has_gpu and not has_native_bfloat16() and _has_quantized()


@cache
def _has_quantized() -> bool:
    """A machine without a network may hold only the full model."""
    with suppress(WarmError):
        return bool(_quantized_files())
    return False


@cache
def _quantized_files() -> list[Path]:
    _check_installed("onnxruntime", "tokenizers", "huggingface_hub")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    name, files = quantized_encoder.HUB_NAME, []
    for file in (quantized_encoder.TOKENIZER, quantized_encoder.NETWORK):
        path = try_to_load_from_cache(name, file)
        try:
            files.append(Path(path if isinstance(path, str) else hf_hub_download(name, file)))
        except Exception as error:
            raise _not_loaded(name, error) from error
    return files


@cache
def _loaded_quantized() -> TextEncoder:
    return quantized_encoder.QuantizedEncoder(*_quantized_files())


def _downloaded(name: str) -> Path | None:
    """The folder of the model's current revision."""
    _check_installed("huggingface_hub")
    from huggingface_hub import try_to_load_from_cache

    with suppress(ValueError):  # loading it will say what is wrong with the name
        path = try_to_load_from_cache(name, "config.json", os.environ.get("SENTENCE_TRANSFORMERS_HOME"))
        return Path(path).parent if isinstance(path, str) else None
    return None


@lru_cache(maxsize=4)
def _loaded(name: str, stamps: object) -> Encoder:
    for is_offline in (True, False):  # a model that was downloaded before needs no network
        try:
            has_processor = _has(name, "preprocessor_config.json", is_offline)
            if has_processor and not _has(name, "modules.json", is_offline):
                return ImageEncoder(name, is_offline)
            return SentenceEncoder(name, is_offline)
        except Exception as error:
            failure = error
    raise _not_loaded(name, failure) from failure


def _is_vision_model(folder: Path) -> bool:
    return (folder / "preprocessor_config.json").exists() and not (folder / "modules.json").exists()


def _has(name: str, file: str, is_offline: bool) -> bool:
    from transformers.utils import cached_file

    try:
        return bool(cached_file(name, file, local_files_only=is_offline))
    except OSError:
        return False


def _check_installed(*modules: str) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        raise WarmError(f"Embed needs {missing[0]}. Install it with: pip install 'warm-snorkel[embed]'")


def _not_loaded(name: str, error: Exception) -> WarmError:
    cause = str(error).strip().partition("\n")[0]
    return WarmError(
        f"Cannot load the embedding model {name!r}. Check its name and the network, or give a folder that "
        f"holds it. {type(error).__name__}: {cause}"
    )
