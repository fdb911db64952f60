import numpy as np

from tests.scenes import mural
from vpr import Encoder, load_settings
from vpr.encoding.encoder import open_features
from vpr.encoding.training import train


def settings_of(features, name, **changes):
    chosen = {"features": features, "network.name": name, "words": 8, "side": 140} | changes
    return load_settings(overrides={"encoder": chosen}).encoder


def source_of(features, name, **changes):
    return open_features(settings_of(features, name, **changes))


def trained(features, name, images=20, **changes):
    settings = settings_of(features, name, **changes)
    return Encoder(settings, train(lambda: map(colourful, range(images)), settings))


def colourful(seed, width=140, height=112):
    return np.dstack([mural(3 * seed + channel, width, height) for channel in range(3)])


def imagenet_input(bgr):
    """The usual preparation, written out independently of the product's."""
    return ((bgr[..., ::-1] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)[None]


def units(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)
