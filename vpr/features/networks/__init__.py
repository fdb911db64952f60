"""Local features from neural networks. Only these modules import torch or onnxruntime."""
