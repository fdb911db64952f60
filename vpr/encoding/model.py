"""The model file: named arrays and a JSON header in an .npz, with no pickle."""

import hashlib
import io
import json
import zipfile
import zlib
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from vpr.errors import VprError

FORMAT_VERSION = 1
MAX_BYTES = 2 << 30


@dataclass(frozen=True, eq=False)
class Model:
    arrays: dict[str, np.ndarray]
    info: dict[str, Any]  # What it was trained on, and with which settings.

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for name, array in sorted(self.arrays.items()):
            digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:16]

    def to_bytes(self) -> bytes:
        header = {"format": FORMAT_VERSION, "fingerprint": self.fingerprint, "info": self.info}
        buffer = io.BytesIO()
        contents: dict[str, Any] = {
            "header": np.frombuffer(json.dumps(header).encode(), np.uint8),
            **self.arrays,
        }
        np.savez(buffer, **contents)
        return buffer.getvalue()

    def save(self, path: Path | str) -> None:
        """It replaces an earlier model, but no other kind of file."""
        if Path(path).is_file() and Path(path).stat().st_size and not _is_model(Path(path)):
            raise VprError(f"{path} exists and is not a vpr model; save under another name")
        Path(path).write_bytes(self.to_bytes())

    @classmethod
    def from_bytes(cls, data: bytes, origin: str = "the stored model") -> "Model":
        try:
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                    raise VprError(f"{origin} unpacks to over 2 GiB; train with a smaller encoder.whiten")
            arrays = dict(np.load(io.BytesIO(data), allow_pickle=False))
            header = json.loads(arrays.pop("header").tobytes())
            if header["format"] > FORMAT_VERSION:
                raise VprError(f"{origin} has format {header['format']}, from a newer vpr; upgrade vpr")
            model, fingerprint = cls(arrays, header["info"]), header["fingerprint"]
        except (
            zipfile.BadZipFile,
            zlib.error,
            ValueError,
            KeyError,
            TypeError,
            EOFError,
            MemoryError,
        ) as error:
            raise VprError(
                f"{origin} is not a vpr model, or is damaged; make one with `vpr train`"
            ) from error
        if model.fingerprint != fingerprint:
            raise VprError(
                f"{origin} does not match its fingerprint, so it was altered; copy or train it again"
            )
        return model

    @classmethod
    def load(cls, name: Path | str) -> "Model":
        """A shipped model by its name, or a file."""
        shipped = {
            e.name.removesuffix(".npz"): e for e in files("vpr.models").iterdir() if e.name.endswith(".npz")
        }
        if name in shipped:
            return cls.from_bytes(shipped[str(name)].read_bytes(), f"the model {name}")
        path = Path(name).expanduser()
        if not path.is_file():
            raise VprError(
                f"the model {name} is not a file; check the path, or use {', '.join(sorted(shipped))}"
            )
        if path.stat().st_size > MAX_BYTES:
            raise VprError(f"{path} is over 2 GiB, too large to be a model; check the path")
        return cls.from_bytes(path.read_bytes(), str(path))


def _is_model(path: Path) -> bool:
    return zipfile.is_zipfile(path) and (zipfile.Path(path) / "header.npy").exists()
