"""Choosing which rotations of a keyframe to try, so that upright frames seldom pay for any."""

import math

_SPACING = 22.5  # Degrees. Upright descriptors bear half of this.
_EVERY = 8  # Keyframes between tries while nothing is recognised.
_COLLAPSE = 0.6  # A fall of the agreement to this share of its recent peak may be the camera rolling ...
_FADE = 0.9
_URGENT = 2  # ... so this many keyframes try two rotations each.


class RollSearch:
    def __init__(self, max_roll: float) -> None:
        steps = math.ceil(max_roll / _SPACING)
        self._angles = [sign * max_roll * step / steps for step in range(steps, 0, -1) for sign in (1, -1)]
        self.roll = 0.0  # The rotation that last lined the camera up with the map.
        self._peak, self._misses, self._urgent, self._turn = 0.0, 0, 0, 0

    def trials(self, agreement: float, clear: float) -> list[float]:
        """`agreement` is the best at the present roll; above `clear` it shows a known place."""
        self._peak = max(agreement, _FADE * self._peak)
        if self._peak > 2 * clear and agreement < _COLLAPSE * self._peak:
            self._peak, self._urgent, self._turn = agreement, _URGENT, 0
        # A weak match may be a place seen at the wrong roll, but is worth looking into half as often.
        self._misses += 2 if agreement < clear else agreement < 2 * clear
        count = 2 if self._urgent else self._misses >= 2 * _EVERY
        others = [angle for angle in self._angles if angle != self.roll]
        if not (count and others):
            return []
        self._misses, self._urgent, self._turn = 0, max(0, self._urgent - 1), self._turn + count
        return [others[turn % len(others)] for turn in range(self._turn - count, self._turn)]
