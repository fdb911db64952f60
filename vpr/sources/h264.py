"""Noticing that H.264 packets are missing. FFmpeg hides that, and smears the frames that follow."""

import re

_UNIT = re.compile(rb"\x00\x00\x01(.)", re.DOTALL)
_SLICE, _KEY_SLICE, _SEQUENCE = 1, 5, 7
_HIGH_PROFILES = {44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244}


class _Bits:
    """Raises ValueError at the end."""

    def __init__(self, data: bytes) -> None:
        data = data.replace(b"\0\0\3", b"\0\0")
        self._text, self._at = f"{int.from_bytes(data, 'big'):0{8 * len(data)}b}", 0

    def fixed(self, count: int) -> int:
        self._at += count
        return int(self._text[self._at - count : self._at], 2)

    def golomb(self) -> int:
        return self.fixed(2 * (self._text.index("1", self._at) - self._at) + 1) - 1


class FrameCounter:
    """Follows `frame_num`, which rises by one after each frame that others refer to (H.264, 7.4.3)."""

    def __init__(self) -> None:
        self._bits = self._plane_bits = 0
        self._allowed: set[int] = set()

    def follows(self, packet: bytes) -> bool:
        """False if a frame is missing that this packet may need."""
        try:
            for unit in _UNIT.finditer(packet):
                kind, is_reference = unit[1][0] & 31, bool(unit[1][0] & 96)
                if kind == _SEQUENCE:
                    self._read_sequence(_Bits(packet[unit.end() : unit.end() + 1024]))
                elif kind in (_SLICE, _KEY_SLICE) and self._bits:
                    number = self._read_slice(_Bits(packet[unit.end() : unit.end() + 24]))
                    follows = kind == _KEY_SLICE or number in self._allowed
                    self._allowed = {number, (number + is_reference) % (1 << self._bits)}
                    return follows
        except ValueError:
            return False
        return True

    def _read_sequence(self, bits: _Bits) -> None:
        profile, *_ = bits.fixed(8), bits.fixed(16), bits.golomb()
        self._plane_bits = 0
        if profile in _HIGH_PROFILES:
            is_444 = bits.golomb() == 3
            self._plane_bits = 2 * (is_444 and bits.fixed(1))
            _ = bits.golomb(), bits.golomb(), bits.fixed(1)  # Bit depths, and lossless coding.
            for table in range((12 if is_444 else 8) * bits.fixed(1)):
                if bits.fixed(1):
                    _skip_scaling_list(bits, 16 if table < 6 else 64)
        self._bits = min(bits.golomb(), 12) + 4

    def _read_slice(self, bits: _Bits) -> int:
        _ = bits.golomb(), bits.golomb(), bits.golomb()  # First macroblock, type and parameter set.
        return bits.fixed(self._plane_bits + self._bits) % (1 << self._bits)


def _skip_scaling_list(bits: _Bits, size: int) -> None:
    scale = 8
    for _ in range(size):
        code = bits.golomb()
        if not (scale := (scale + ((code + 1) // 2 if code % 2 else -code // 2)) % 256):
            break
