import pytest

from vpr.sources.images import find_images, read_image


@pytest.fixture(scope="session")
def photos(data):
    return [read_image(path) for path in find_images(data / "training_photos", recursive=False)]


@pytest.fixture(scope="session")
def street(data):
    """Every 20th place of a route by day, from the right and from the left of the path."""
    folders = (data / "gardens_point" / side for side in ("day_right", "day_left"))
    return [[read_image(path, 480) for path in find_images(f, recursive=False)[::20]] for f in folders]
