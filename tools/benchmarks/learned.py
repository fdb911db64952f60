"""The `learned` preset against the same network and resolution in plain float32 transformers."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import torch
import transformers
from benchmarks.harness import Row, frames, mean_milliseconds

from vpr import Encoder
from vpr.features.networks.dinov2 import DEFAULT_NAME
from vpr.features.networks.source import normalised


def measure(data: Path, quick: bool) -> Iterator[Row]:
    grey = frames(data / "gardens_point/day_left", step=50 if quick else 10)
    images = [cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) for image in grey]
    encoders = {
        precision: Encoder.from_preset(
            "learned", {"encoder.network": {"precision": precision, "device": "cpu"}}
        )
        for precision in ("auto", "bfloat16", "float32")
    }
    source = encoders["auto"].source
    inputs = [
        torch.from_numpy(normalised(source.working_image(i)[None], source.settings.network)) for i in images
    ]
    transformers.logging.disable_progress_bar()
    plain = transformers.AutoModel.from_pretrained(DEFAULT_NAME, dtype=torch.float32).eval()
    torch.set_num_threads(1)
    with torch.inference_mode():
        peer = mean_milliseconds(plain, inputs)
    yield Row("DINOv2-S in float32 transformers, the forward pass alone", peer, "ms")
    for precision, encoder in encoders.items():
        cost = mean_milliseconds(encoder.describe, images)
        target = " (target 2)" * (precision == "auto")
        yield Row(
            f"learned: describe 640x480, precision {precision}",
            cost,
            "ms",
            f"{peer / cost:.2f}x faster{target}",
        )
