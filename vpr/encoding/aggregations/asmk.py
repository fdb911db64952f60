"""Aggregated selective match kernels: VLAD's blocks, compared word by word through an inverted file."""

from typing import NamedTuple

import numpy as np

from vpr.config.encoder import EncoderSettings
from vpr.encoding.aggregations.base import Arrays
from vpr.encoding.aggregations.vlad import Vlad
from vpr.encoding.normalise import unit
from vpr.features.jit import kernel

_NAME_BITS = 16
_ONES = np.array([byte.bit_count() for byte in range(256)], np.uint8)


class Postings(NamedTuple):
    """An entry for each word that an image holds, sorted by word: the inverted file."""

    words: np.ndarray
    images: np.ndarray
    residuals: np.ndarray  # float32 of length 1, or for ASMK* their signs, packed in bytes.
    shares: np.ndarray  # Entries x 2, of length 1: the residual's and the entropy's.
    sizes: np.ndarray  # How many words each image holds.


class Asmk(Vlad):
    """A vector is a row of slots, each a word's block and its entropy.

    Where the words far outnumber the keypoints there is only a slot for each keypoint, and it ends with its
    word's number in signs, which outlast a map's rounding.
    """

    is_dot_product = False
    binary = False

    def __init__(self, settings: EncoderSettings, arrays: Arrays) -> None:
        super().__init__(settings, arrays)
        self._named = settings.features == "sift" and settings.words > 2 * settings.keypoints
        self._slots = settings.keypoints if self._named else settings.words

    def finish(self, vectors: np.ndarray) -> np.ndarray:
        words, size = len(self.centres), self.centres.size
        blocks = vectors[:, :size].reshape(len(vectors), words, -1)
        if self.settings.sde:
            blocks = np.dstack([blocks, vectors[:, size : size + words] * blocks.any(axis=2)])
        slots = np.stack([self._close_up(unit(row)) for row in blocks]) if self._named else blocks
        return unit(slots.reshape(len(vectors), -1))

    def _close_up(self, blocks: np.ndarray) -> np.ndarray:
        """A word stays near the same slot in every image, so that a map can still shortlist by cosine."""
        held = np.flatnonzero(blocks.any(axis=1))[: self._slots]
        rank, home = np.arange(len(held)), held * self._slots // len(blocks)
        at = rank + np.minimum(np.maximum.accumulate(home - rank), self._slots - len(held))
        slots = np.zeros((self._slots, blocks.shape[1] + _NAME_BITS), np.float32)
        slots[at] = np.hstack([blocks[held], ((held[:, None] >> np.arange(_NAME_BITS) & 1) - 0.5) / 4])
        return slots

    def postings(self, vectors: np.ndarray) -> Postings:
        slots, width = vectors.reshape(len(vectors), self._slots, -1), self.centres.shape[1]
        images, words = np.nonzero(slots.any(axis=2))
        entries = slots[images, words]
        if self._named:
            words = (entries[:, -_NAME_BITS:] > 0) @ (1 << np.arange(_NAME_BITS))
        order = np.argsort(words, kind="stable")
        residuals, entropy = entries[order, :width], entries[order, width : width + self.settings.sde]
        shares = unit(np.column_stack([np.linalg.norm(residuals, axis=1), entropy.sum(axis=1)]))
        residuals = np.packbits(residuals > 0, axis=1) if self.binary else unit(residuals)
        return Postings(
            words[order], images[order], residuals, shares, np.bincount(images, minlength=len(slots))
        )

    def stored_bytes(self, vectors: np.ndarray) -> int:
        """An entry needs its image's number, its residual and any entropy."""
        residuals = self.postings(vectors).residuals
        return residuals.nbytes + 4 * (1 + self.settings.sde) * len(residuals)

    def score(self, queries: np.ndarray, places: np.ndarray) -> np.ndarray:
        asked, held = self.postings(queries), self.postings(places)
        bits = self.centres.shape[1] if self.binary else 0
        sums = _match(asked, held, bits, self.settings.asmk_alpha, self.settings.asmk_tau)
        return sums / np.sqrt(np.maximum(np.outer(asked.sizes, held.sizes), 1), dtype=np.float32)


class BinaryAsmk(Asmk):
    binary = True


@kernel
def _match(asked: Postings, held: Postings, bits: int, alpha: float, tau: float) -> np.ndarray:
    sums = np.zeros((len(asked.sizes), len(held.sizes)), np.float32)
    firsts, ends = np.searchsorted(held.words, asked.words), np.searchsorted(held.words, asked.words + 1)
    for i in range(len(asked.words)):
        for j in range(firsts[i], ends[i]):
            cosine = 0.0
            if bits:
                for k in range(asked.residuals.shape[1]):
                    cosine += _ONES[np.uint8(asked.residuals[i, k]) ^ np.uint8(held.residuals[j, k])]
                cosine = 1 - 2 * cosine / bits
            else:
                for k in range(asked.residuals.shape[1]):
                    cosine += asked.residuals[i, k] * held.residuals[j, k]
            cosine = cosine * asked.shares[i, 0] * held.shares[j, 0] + asked.shares[i, 1] * held.shares[j, 1]
            if cosine > tau:
                sums[asked.images[i], held.images[j]] += np.sign(cosine) * abs(cosine) ** alpha
    return sums
