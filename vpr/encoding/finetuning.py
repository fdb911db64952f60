"""Fine-tuning NetVLAD from geotags, with the weakly supervised triplet loss. The features stay frozen."""

import tempfile
from collections.abc import Callable, Iterable, Sequence
from typing import IO, Any, NamedTuple

import numpy as np

from vpr.config.network import NetVladSettings
from vpr.encoding.embedding import embed
from vpr.encoding.model import Model
from vpr.errors import VprError, import_extra
from vpr.features.image import is_blank, to_grey
from vpr.features.local import FeatureSource
from vpr.parallel import batches

MAX_IMAGES = 20_000
_PARAMETERS = ("centres", "weights", "biases")
_FEATURES = 512  # Kept of each image.
_POOL_BYTES = 1 << 28  # For the vectors among which hard negatives are sought.
_QUERIES_PER_POOL = 256
_QUERIES_PER_STEP = 4
_NEGATIVES = 5
_POSITIVES = 20
_SAME_PASS = 60.0  # Seconds. A neighbouring frame is too easy a positive to teach anything.
Tensor = Any


class GeotaggedImage(NamedTuple):
    image: np.ndarray
    position: np.ndarray  # Cartesian metres.
    traverse: str = ""
    stamp: float | None = None


def finetune(
    model: Model,
    geotagged: Iterable[GeotaggedImage],
    source: FeatureSource,
    seed: int = 0,
    track: Callable[[range], Iterable[int]] = iter,
) -> Model:
    """Local features wait in a temporary file, so memory does not grow with the images."""
    settings, random = source.settings.netvlad, np.random.default_rng(seed)
    import_extra("torch", "learned")
    with tempfile.TemporaryFile() as file:
        features, seen = _spool(geotagged, source, model.arrays["projection"], file, random)
        pairs = Pairs(seen, settings)
        learner = _Learner(model, features, settings, source.settings.signed_power)
        losses = [learner.epoch(pairs, random) for _ in track(range(settings.epochs))]
        record = {"images": len(seen), "queries": len(pairs.queries), "losses": losses}
        return Model(model.arrays | learner.arrays(), model.info | {"finetuning": record})


def _spool(
    geotagged: Iterable[GeotaggedImage],
    source: FeatureSource,
    projection: np.ndarray,
    file: IO[bytes],
    random: np.random.Generator,
) -> tuple[np.ndarray, list[GeotaggedImage]]:
    """Images x features x dimensions, padded with zero rows; and the geotagged without their images."""
    settings, seen = source.settings, []
    working = (each._replace(image=source.working_image(each.image)) for each in geotagged)
    usable = (each for each in working if not is_blank(to_grey(each.image)))
    block = np.zeros((_FEATURES, min(settings.local_dimensions, source.dimension)), np.float16)
    for batch in batches(usable, source.batch):
        for each, found in zip(batch, source.extract([each.image for each in batch]), strict=True):
            descriptors = embed(found.drawn(_FEATURES, random), settings.roots[0], projection, settings)
            block[: len(descriptors)], block[len(descriptors) :] = descriptors, 0
            file.write(block.data)
            seen.append(each._replace(image=np.empty(0)))
        if len(seen) > MAX_IMAGES:
            raise VprError(f"NetVLAD is fine-tuned on at most {MAX_IMAGES:,} images; give a part of these")
    if not seen:
        raise VprError(
            "no image has a geotag to fine-tune NetVLAD on; "
            "give some with source.geotags, or keep the k-means start with --set encoder.netvlad.epochs=0"
        )
    file.flush()
    return np.memmap(file, block.dtype, "r", shape=(len(seen), *block.shape)), seen


class Pairs:
    """A near image may face the other way, so only the most similar one is taken to show the place."""

    def __init__(self, seen: Sequence[GeotaggedImage], settings: NetVladSettings) -> None:
        from scipy.spatial import KDTree

        self._positions, self._far = np.array([each.position for each in seen]), settings.negative_radius
        traverses = np.unique([each.traverse for each in seen], return_inverse=True)[1]
        stamps = np.array([each.stamp for each in seen], float)
        unordered = not traverses.any() and np.isnan(stamps).all()  # Then any other image will do.
        tree, self.positives = KDTree(self._positions), []
        for query, position in enumerate(self._positions):
            near = np.array(tree.query_ball_point(position, settings.positive_radius, return_sorted=True))
            other_pass = (traverses[near] != traverses[query]) | (
                abs(stamps[near] - stamps[query]) > _SAME_PASS
            )
            near = near[near != query if unordered else other_pass]
            self.positives.append(near[:: 1 + len(near) // _POSITIVES].copy())
        self.queries = np.flatnonzero([len(near) for near in self.positives])
        if not len(self.queries) or np.linalg.norm(np.ptp(self._positions, axis=0)) <= self._far:
            raise VprError(
                f"NetVLAD needs images within {settings.positive_radius:g} m from different passes "
                f"(subfolders, or a minute apart), and others over {self._far:g} m away; "
                "give such images, or change the radii in encoder.netvlad"
            )

    def are_negative(self, query: int, others: np.ndarray) -> np.ndarray:
        return np.asarray(
            np.linalg.norm(self._positions[others] - self._positions[query], axis=1) > self._far
        )


class _Learner:
    def __init__(self, model: Model, features: np.ndarray, settings: NetVladSettings, power: float) -> None:
        self._torch = torch = import_extra("torch", "learned")
        self._features, self._margin, self._power = features, settings.margin, power
        centres, weights, biases = (torch.tensor(model.arrays[name]) for name in _PARAMETERS)
        # The softmax is learned in the centres' units, so that one step size suits all three.
        self._sharpness = weights.norm() / centres.norm()
        self._learned = [
            p.requires_grad_() for p in (centres, weights / self._sharpness, biases / self._sharpness)
        ]
        self._optimiser = torch.optim.Adam(self._learned, settings.learning_rate)

    def arrays(self) -> dict[str, np.ndarray]:
        scales = 1, self._sharpness, self._sharpness
        return {
            n: (p * s).detach().numpy() for n, p, s in zip(_PARAMETERS, self._learned, scales, strict=True)
        }

    def epoch(self, pairs: Pairs, random: np.random.Generator) -> float:
        """The mean loss."""
        total, order = 0.0, random.permutation(pairs.queries)
        for start in range(0, len(order), _QUERIES_PER_POOL):
            triplets, mean = self._mine(pairs, order[start : start + _QUERIES_PER_POOL], random)
            for at in range(0, len(triplets), _QUERIES_PER_STEP):
                total += self._step(np.array(triplets[at : at + _QUERIES_PER_STEP]), mean)
        return total / len(order)

    def _mine(self, pairs: Pairs, queries: np.ndarray, random: np.random.Generator) -> tuple[list, Tensor]:
        """For each query: itself, its best positive and its hardest negatives. And the mean vector."""
        drawn = random.permutation(len(self._features))[: max(_POOL_BYTES // self._learned[0].nbytes, 64)]
        with self._torch.no_grad():
            pool = self._torch.cat(
                [self._vectors(part) for part in np.array_split(drawn, 1 + len(drawn) // 16)]
            )
            mean, rows = pool.mean(dim=0), {image: row for row, image in enumerate(drawn.tolist())}
            pool = self._unit(pool.sub_(mean))

            def centred(images: np.ndarray) -> Tensor:
                if all(image in rows for image in images):
                    return pool[[rows[image] for image in images]]
                return self._unit(self._vectors(images) - mean)

            own, triplets = centred(queries), []
            for query, vector, similarities in zip(queries, own, (own @ pool.T).numpy(), strict=True):
                near, far = pairs.positives[query], pairs.are_negative(query, drawn)
                hardest = drawn[far][np.argsort(-similarities[far])[:_NEGATIVES]]
                if len(hardest):
                    positive = near[int((centred(near) @ vector).argmax())]
                    triplets.append([query, positive, *np.resize(hardest, _NEGATIVES)])
        return triplets, mean

    def _step(self, triplets: np.ndarray, mean: Tensor) -> float:
        vectors = self._unit(self._vectors(triplets.ravel()) - mean).unflatten(0, triplets.shape)
        squares = 2 - 2 * (vectors[:, :1] * vectors[:, 1:]).sum(dim=2)
        loss = (squares[:, :1] + self._margin - squares[:, 1:]).relu().mean(dim=1).sum()
        self._optimiser.zero_grad()
        loss.backward()
        self._optimiser.step()
        return float(loss.detach())

    def _vectors(self, images: np.ndarray) -> Tensor:
        centres, weights, biases = self._learned
        features = self._torch.from_numpy(np.asarray(self._features[images])).float()
        present = features.any(dim=2, keepdim=True)
        longest = max(int(present.sum(dim=1).max()), 1)
        features, present = features[:, :longest], present[:, :longest]
        logits = features @ (self._sharpness * weights).T + self._sharpness * biases
        shares = (logits - logits.detach().amax(dim=2, keepdim=True)).clamp(min=-40).softmax(dim=2) * present
        blocks = self._unit(shares.mT @ features - shares.sum(dim=1)[..., None] * centres).flatten(1)
        # The signed power, rounded off at zero, where its slope is infinite.
        return self._unit(blocks * (blocks * blocks + 1e-4) ** ((self._power - 1) / 2))

    def _unit(self, vectors: Tensor) -> Tensor:
        return self._torch.nn.functional.normalize(vectors, dim=-1)
