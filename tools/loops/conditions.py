"""What a robot's camera goes through, painted onto real frames. Lists of grey images go in and out."""

import cv2
import numpy as np


def _cloud(random, shape, lumps):
    """Smooth noise."""
    coarse = random.standard_normal((lumps, lumps + 1), np.float32)
    return cv2.resize(coarse, shape[1::-1], interpolation=cv2.INTER_CUBIC)


def _wandering_clouds(random, shape, lumps):
    cloud = _cloud(random, shape, lumps)
    while True:
        cloud = 0.9 * cloud + 0.43 * _cloud(random, shape, lumps)
        yield cloud


def _bytes(image):
    return image.clip(0, 255).astype(np.uint8)


def sidestep(images, random, metres=1.0):
    """As if from beside the path: the ground and the sides of the picture, being near, move most."""
    height, width = shape = images[0].shape
    y, x = np.indices(shape, np.float32)
    nearness = 0.8 * np.abs(x / width - 0.5) + 1.3 * np.maximum(y / height - 0.45, 0)
    across = width / 2 + 0.82 * (x - width / 2) + random.choice([-70, 70]) * metres * (nearness - 0.4)
    down = height / 2 + 0.92 * (y - height / 2)
    clouds = zip(_wandering_clouds(random, shape, 6), _wandering_clouds(random, shape, 6), strict=True)
    maps = ((np.float32(across + 5 * metres * u), np.float32(down + 2 * metres * v)) for u, v in clouds)
    return [
        cv2.remap(image, *flow, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        for image, flow in zip(images, maps, strict=False)
    ]


def relight(images, random):
    return sidestep(relight_in_place(images, random), random, 0.4)


def relight_in_place(images, random):
    """Something like night: what was brightest goes dark in places, under uneven lamps, blur and noise."""
    shape, relit = images[0].shape, []
    regions, lamps = (_wandering_clouds(random, shape, lumps) for lumps in (3, 6))
    for image, region, lamp in zip(images, regions, lamps, strict=False):
        rank = cv2.equalizeHist(image) / np.float32(255)
        traded = np.interp(rank, [0, 0.3, 0.55, 0.8, 1], [0, 0.6, 1, 0.2, 0.05])
        lit = 150 * (rank + (traded - rank) / (1 + np.exp(-3 * region - 1))) * np.exp(0.4 * lamp)
        noise = cv2.GaussianBlur(random.normal(0, 15, shape), (0, 0), 1)
        relit.append(_bytes(cv2.GaussianBlur(lit, (0, 0), 1.2) + noise))
    return relit


def vehicles(images, random, photos, arrives=0.03, leaves=0.1):
    """One of two things drives ahead for a while, now and then."""
    height, width = images[0].shape
    backs = [photos[index][100:220, 100:260] for index in random.integers(len(photos), size=2)]
    back, painted = None, []
    for image in map(np.copy, images):
        if random.random() < (arrives if back is None else leaves):
            back = backs[random.integers(2)] if back is None else None
            size, lane = random.uniform(0.25, 0.42), random.uniform(0.35, 0.65)
        if back is not None:
            wide, tall = (size * random.uniform(0.94, 1.06) * np.array([width, height])).astype(int)
            left = int(lane * width - wide / 2 + random.normal(0, 4))
            top = int(0.85 * height - tall + random.normal(0, 2))
            image[top : top + tall, left : left + wide] = cv2.resize(
                back, (wide, tall), None, 0, 0, cv2.INTER_AREA
            )
        painted.append(image)
    return painted


def overlay(images, random, cover, paint):
    """`paint` stays before the lens, as opaque as `cover` says."""
    return [_bytes(image + cover * (paint - image) + random.normal(0, 1, image.shape)) for image in images]


def body(images, random, photos):
    height, width = images[0].shape
    y, x = np.indices((height, width))
    cover = y / height > 0.68 + 0.5 * (x / width - 0.5) ** 2
    return overlay(
        images, random, cover, np.float32(cv2.resize(photos[random.integers(len(photos))], (width, height)))
    )


def mud(images, random):
    return overlay(images, random, np.clip(4 * (_cloud(random, images[0].shape, 18) - 0.9), 0, 0.9), 30.0)


def porthole(images, random):
    height, width = images[0].shape
    y, x = np.indices((height, width))
    inside = np.hypot(x - width / 2, y - height / 2) < 0.52 * min(height, width)
    return [image * inside for image in images]


def wobble(images, random):
    """Another pass of a robot that holds its course well."""
    height, width = images[0].shape
    moved = []
    for image in images:
        matrix = cv2.getRotationMatrix2D(
            (width / 2, height / 2), random.uniform(-3, 3), random.uniform(0.94, 1.07)
        )
        matrix[:, 2] += random.uniform(-12, 12, 2)
        moved.append(cv2.warpAffine(image, matrix, (width, height), borderMode=cv2.BORDER_REFLECT))
    return moved
