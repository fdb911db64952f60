from importlib.util import find_spec

import pytest


@pytest.fixture(scope="session")
def transformers(require):
    require(find_spec("torch") and find_spec("transformers"), "the extra `learned`")
    import transformers

    return transformers


@pytest.fixture(scope="session")
def tiny(transformers, tmp_path_factory):
    """Saves a small network with random weights; returns its folder and the library's own module."""
    import torch

    def save(family="dinov2", seed=0, **changes):
        sizes = {"hidden_size": 48, "num_hidden_layers": 4, "num_attention_heads": 3, "image_size": 70}
        if family == "resnet":
            sizes = {"embedding_size": 8, "hidden_sizes": [8, 16, 24, 48], "depths": [1, 1, 1, 1]}
        torch.manual_seed(seed)
        config = transformers.AutoConfig.for_model(family, **{"patch_size": 14} | sizes | changes)
        module = transformers.AutoModel.from_config(config).eval().requires_grad_(False)
        for parameter in module.parameters():  # Or scales of 1 and biases of 0 would hide mistakes.
            parameter += 0.1 * torch.randn_like(parameter)
        folder = tmp_path_factory.mktemp(family)
        module.save_pretrained(folder)
        return str(folder), module

    return save
