"""The filter by itself, on made-up evidence."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vpr
from vpr.database.place import Place
from vpr.loops.filter import Filter
from vpr.loops.place_cache import CachedPlace, PlaceNotes

DYNAMICS = vpr.Encoder.from_preset().loop_weights.dynamics
FAINT, CLEAR, NONE, NO_TWIN = 3.0, 9.0, -6.0, 20.0


def follow(addresses, ratios, step=0.7, bayes=None, others=()):
    """The log odds of one candidate on each keyframe."""
    bayes, odds = bayes or Filter(DYNAMICS), []
    for address, pair in zip(addresses, np.broadcast_to(ratios, (len(addresses), 2)), strict=True):
        belief = bayes.update(np.array([float(address)]), np.array([pair]), step, others)
        bayes.commit([CachedPlace(Place(0, "map"), PlaceNotes(), None, address)], belief, np.zeros(1))
        odds.append(belief.posterior[0])
    return np.array(odds)


@pytest.mark.parametrize("direction", [1, -1])
def test_faint_evidence_adds_up_along_the_map_either_way(direction):
    odds = follow(direction * 0.7 * np.arange(10), (FAINT, NO_TWIN))
    assert odds[0] < -5 and odds[-1] > 2 and (np.diff(odds) > -1e-9).all()


def test_faint_evidence_that_leaps_about_does_not():
    assert follow(100 * np.arange(30), (FAINT, NO_TWIN)).max() < -5


def test_a_match_that_stays_behind_gains_less():
    moving, staying = (follow(speed * np.arange(6), (FAINT, NO_TWIN))[-1] for speed in (0.7, 0))
    assert staying < moving - 3


def test_a_look_alike_is_no_surer_for_lasting():
    assert follow(0.7 * np.arange(100), (30.0, 3.0)).max() < 0


def test_a_loop_needs_evidence_from_its_own_keyframe():
    odds = follow(0.7 * np.arange(21), [(CLEAR, NO_TWIN)] * 20 + [(NONE, NO_TWIN)])
    assert odds[-2] > 5 and odds[-1] < -3


def test_the_frame_rate_does_not_hasten_a_loop():
    def progress_needed(step):
        return step * np.argmax(follow(step * np.arange(400), (2.0, NO_TWIN), step) > 0)

    assert progress_needed(0.02) == pytest.approx(progress_needed(0.1), rel=0.15)


def test_after_a_kidnapping_the_old_hypothesis_is_no_obstacle():
    fresh = follow(500 + 0.7 * np.arange(3), (CLEAR, NO_TWIN))
    after = follow([*0.7 * np.arange(20), *500 + 0.7 * np.arange(3)], (CLEAR, NO_TWIN))[20:]
    assert after == pytest.approx(fresh) and after[1] > 0


def test_another_camera_lends_support_only_where_it_is():
    rear = Filter(DYNAMICS)
    follow(0.7 * np.arange(5), (CLEAR, NO_TWIN), bayes=rear)
    alone, beside, elsewhere = (
        follow([address], (FAINT, NO_TWIN), others=others)[0]
        for address, others in ((3, []), (3, [rear]), (50, [rear]))
    )
    assert beside > 0 > alone == elsewhere


@given(st.floats(-30, 30), st.floats(-30, 30))
def test_a_first_keyframe_follows_bayes_rule(unrelated, look_alike):
    against = sum(math.exp(-ratio) for ratio in (unrelated, look_alike, DYNAMICS.most_evidence))
    prior = 1 / (math.exp(-DYNAMICS.entry) + math.exp(-DYNAMICS.most_prior))
    assert follow([0], (unrelated, look_alike))[0] == pytest.approx(math.log(prior / against), abs=1e-6)
