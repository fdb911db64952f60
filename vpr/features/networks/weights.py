"""Finding a network's files. Only safetensors are read, so no file can run code."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from vpr.errors import VprError, import_extra

_FILES = ("config.json", "model.safetensors")


class Checkpoint(NamedTuple):
    name: str
    config: dict[str, Any]
    weights: Path
    digest: str


def find_checkpoint(name: str) -> Checkpoint:
    """A local folder, or a Hugging Face name, which is downloaded once."""
    folder = Path(name).expanduser()
    config, weights = (folder / file if folder.is_dir() else _download(name, file) for file in _FILES)
    if not (config.is_file() and weights.is_file()):
        raise VprError(f"{name} needs {' and '.join(_FILES)}; write them with save_pretrained()")
    try:
        described = dict(json.loads(config.read_bytes()))
    except (ValueError, TypeError) as error:
        raise VprError(f"{config} is not a network's configuration; download it again") from error
    return Checkpoint(name, described, weights, digest([weights]))


def digest(files: Iterable[Path]) -> str:
    """Names a network by its content, so that it may be moved but not exchanged."""
    hashed = hashlib.sha256()
    for file in files:
        with file.open("rb") as stream:
            while block := stream.read(1 << 20):
                hashed.update(block)
    return hashed.hexdigest()[:16]


def _download(name: str, file: str) -> Path:
    hub = import_extra("huggingface_hub", "learned")
    try:
        # The copy on disk comes first: a robot may be offline, and its maps need the same weights.
        cached = hub.try_to_load_from_cache(name, file)
        return Path(cached if isinstance(cached, str) else hub.hf_hub_download(name, file))
    except Exception as error:  # Its HTTP library's errors share no base with its own.
        raise VprError(
            f"the network {name} is no folder, and its {file} cannot be downloaded from Hugging Face "
            f"({type(error).__name__}); check encoder.network.name and the connection"
        ) from error
