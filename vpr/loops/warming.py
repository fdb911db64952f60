"""Small pieces of work for spare cores, which compile a new installation's kernels before frames need them.

Each stands alone, with arguments of the types that a frame gives. The first is the one that is needed first.
"""

import numpy as np

from vpr.config import Settings
from vpr.database import scan
from vpr.database.places import PlaceDatabase
from vpr.database.vectors import best_products, mutual_products, pack
from vpr.encoding.dense import DenseVocabulary
from vpr.encoding.encoder import Encoder
from vpr.encoding.normalise import power_and_l2, residual_blocks
from vpr.features import spare_cores
from vpr.features.image import is_blank
from vpr.features.keypoints import Keypoints
from vpr.features.landmarks import Landmarks
from vpr.features.rootsift import Scale
from vpr.graph.graph import PoseGraph
from vpr.matching.alignment import Matcher
from vpr.matching.bundle import PosedView, adjust, pair_up
from vpr.matching.consistency import judge
from vpr.matching.descriptors import Matches
from vpr.matching.features import Features
from vpr.matching.growing import grown


def expect_frames() -> None:
    spare_cores.expect(_assign_words, _keep_vectors, _normalise, _align, _search)


def expect_poses() -> None:
    spare_cores.expect(_adjust_bundle, _optimise_graph, _judge_matches)


def _assign_words() -> None:
    scale = Scale(np.zeros((4, 4, 8), np.float32), 1, np.ones(16, np.float32), 1.0, 1, 1, 1.0, 1)
    vocabulary = DenseVocabulary(np.eye(32, dtype=np.float32), np.ones((32, 128), np.float32))
    vocabulary.accumulate([(scale, np.ones((1, 1), bool))])


def _keep_vectors() -> None:
    vectors = np.ones((1, 64), np.float32)
    best_products(vectors[0], pack(vectors)[:, None], np.arange(1))
    is_blank(np.zeros((32, 32), np.uint8))


def _normalise() -> None:
    out, sums, ones = np.ones((1, 1), np.float32), np.ones((1, 1, 1), np.int32), np.ones((1, 1), np.float32)
    power_and_l2(out, 1.0)
    residual_blocks(sums, ones, ones, np.ones((1, 1), bool), True, out)


def _align() -> None:
    landmarks = Landmarks(np.ones((4, 4, 32), np.int8))
    Matcher(landmarks).align(landmarks)


def _search() -> None:
    mutual_products(pack(np.ones((1, 64), np.float32)))
    scan.warm_up()


def _view_against_itself() -> tuple[Features, Matches, np.ndarray]:
    pixels, ones = 4.0 * np.indices((8, 8)).reshape(2, -1).T, np.ones(64, np.uint8)
    view = Features(Keypoints(pixels, ones, ones, np.eye(64, dtype=np.int8)), np.full(4, 50.0), (100, 100))
    matches = Matches(np.arange(64), np.arange(64), np.zeros(64, np.float32))
    return view, matches, pair_up(view, [PosedView(view)], [matches])


def _adjust_bundle() -> None:
    view, _, pairs = _view_against_itself()
    adjust(view, [PosedView(view)], pairs, np.eye(4), 1)


def _judge_matches() -> None:
    view, matches, pairs = _view_against_itself()
    judge(view, view, pairs, np.ones(len(pairs), bool), 1, 0.5)
    grown(view, view, matches)


def _optimise_graph() -> None:
    settings = Settings()
    with PlaceDatabase(settings.database, Encoder(settings.encoder)) as database:
        PoseGraph(database, settings.graph).warm_up()
