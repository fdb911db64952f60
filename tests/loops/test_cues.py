"""Each cue by itself."""

import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vpr
from tests.scenes import mural
from vpr.config.loops import LoopSettings
from vpr.database.place import Place
from vpr.geometry import as_pose
from vpr.loops.cues import LOOK_ALIKE, RULED_OUT, UNRELATED, appearance, geometry, gps, odometry
from vpr.loops.place_cache import CachedPlace, PlaceNotes
from vpr.loops.query import Query, Shortlist
from vpr.loops.views import UPRIGHT
from vpr.matching.alignment import Matcher
from vpr.matching.constraint import Finding, Measurement

ENCODER, SETTINGS = vpr.Encoder.from_preset(), LoopSettings()
PERFECT = ENCODER.loop_weights.dynamics.most_evidence + ENCODER.loop_weights.dynamics.most_prior


def compared(image, *others):
    """The first of the others is the one candidate."""
    own, *described = map(ENCODER.describe, (image, *others))
    matcher = Matcher(own.landmarks)
    query = Query(vpr.Frame(image), Place(0, "now"), PlaceNotes(), 1.0, UPRIGHT, own.vector, matcher)
    vectors = np.array([each.vector for each in (own, *described)])
    vectors -= np.mean([ENCODER.encode(mural(seed)) for seed in range(50, 70)], axis=0)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines = np.maximum(vectors @ vectors.T, 0)
    places = [
        CachedPlace(Place(n, "map"), PlaceNotes(), each.landmarks, 10.0 * n)
        for n, each in enumerate(described)
    ]
    alignments = [matcher.align(each.landmarks) for each in described]
    return query, Shortlist(places, alignments, cosines[0, 1:], cosines[1:, 1:], 1)


def appearance_ratios(image, place, null=None):
    null = null or [mural(seed) for seed in range(10, 18)]
    weights = appearance.weight_matrix(ENCODER.loop_weights)
    return appearance.weigh(*compared(image, place, *null), weights).ratios[0]


def with_poster(image):
    image = image.copy()
    image[150:350, 200:440] = mural(99)[:200, :240]
    return image


def test_appearance_is_for_a_shifted_view_and_against_another_place():
    wall = mural(1, 800)
    assert appearance_ratios(wall[:, :640], wall[:, 150:790]).min() > 5
    assert appearance_ratios(mural(1), mural(2))[UNRELATED] < -2


def test_one_exact_part_amid_contradiction_is_a_look_alike():
    unrelated, look_alike = appearance_ratios(with_poster(mural(1)), with_poster(mural(2)))
    assert unrelated > 5 and look_alike < appearance_ratios(mural(1), with_poster(mural(1)))[LOOK_ALIKE] - 5


def test_what_other_places_share_too_counts_for_little():
    def ratio(null):
        query, shortlist = compared(*map(with_poster, (mural(1), mural(2))), *null)
        weights = appearance.weight_matrix(ENCODER.loop_weights)
        return appearance.weigh(query, replace(shortlist, mutual=np.eye(9)), weights).ratios[0, UNRELATED]

    others = [mural(seed) for seed in range(10, 18)]
    shared, alone = ratio(map(with_poster, others)), ratio(others)
    assert shared + ENCODER.loop_weights.dynamics.entry < -7 and shared < alone - 7


@pytest.mark.parametrize("zoom", [1, 1.2])
def test_the_flow_recovers_a_zoom(zoom):
    zoomed = cv2.warpAffine(mural(1), cv2.getRotationMatrix2D((320, 240), 0, zoom), (640, 480))
    found = dict(zip(appearance.FEATURES, appearance.features(*compared(zoomed, mural(1)))[0], strict=True))
    assert found["zoom"] == pytest.approx(math.log(zoom), abs=0.03) and found["found"] > 0.8


def by_position(cue, now, then, notes=None):
    query = Query(None, now, notes or PlaceNotes(), 1.0, UPRIGHT, None, None)
    return cue.weigh(query, [CachedPlace(then, PlaceNotes(), None, 0.0)], SETTINGS).ratios[0]


def by_gps(metres, sigma, **notes):
    now, then = (Place(0, "", gps=vpr.GpsFix(north / 110_574, 0, sigma=sigma)) for north in (metres, 0))
    return by_position(gps, now, then, PlaceNotes(**notes))


def test_a_sharp_fix_decides_and_a_vague_or_suspect_one_says_little():
    assert by_gps(5, 2) > 0.9 and by_gps(60, 2) < -PERFECT
    assert abs(by_gps(5, 500)) < 0.01 and abs(by_gps(200, 500)) < 0.1
    assert by_gps(600, 2, gps_suspect=True) == 0


@given(st.floats(0, 1000), st.floats(0, 1000), st.floats(0.01, 1000))
def test_a_further_fix_never_counts_for_more(near, more, sigma):
    assert RULED_OUT <= by_gps(near + more, sigma) <= by_gps(near, sigma) + 1e-9


def by_odometry(pose, travelled=200.0, recording="", **notes):
    now = Place(1, recording, pose=as_pose(pose), travelled=travelled, progress=100)
    return by_position(odometry, now, Place(0, "", pose=np.eye(4), travelled=0.0), PlaceNotes(**notes))


def test_odometry_vouches_for_its_own_pose_and_allows_for_drift():
    assert by_odometry([0.3, 0, 0]) > 2.9
    assert abs(by_odometry([0.3, 0, 0, 0, 0, 1, 0])) < 0.01  # Facing the other way.
    assert abs(by_odometry([30, 0, 0])) < 0.01
    assert by_odometry([150, 0, 0]) < -PERFECT
    assert by_odometry([0, 0, 3], climbed=3, climbing=3) < -PERFECT


@pytest.mark.parametrize("apart", [{"recording": "other"}, {"odometry_resets": 1}, {"travelled": 0.0}])
def test_odometry_says_nothing_of_poses_that_do_not_relate(apart):
    assert by_odometry([150, 0, 0], **apart) == by_odometry([0, 0, 0], **apart) == 0


def test_a_contradiction_rules_out_the_same_ground_unless_it_is_confirmed():
    mutual = np.eye(4)
    mutual[:3, :3] = 0.5
    found = {0: Measurement(Finding.CONTRADICTED), 1: Measurement(Finding.CONFIRMED)}
    ratios = geometry.weigh(Shortlist([], [], np.zeros(4), mutual, 4), found).ratios
    assert np.sign(ratios).tolist() == [[-1, -1], [1, 1], [-1, -1], [0, 0]] and ratios[0].max() < -PERFECT
