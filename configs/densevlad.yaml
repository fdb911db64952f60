# DenseVLAD as published (Torii et al., 24/7 Place Recognition by View Synthesis), before whitening.
encoder:
  model: densevlad
  side: 640
  fit: shrink
  bin_sizes: [4, 6, 8, 10]
  step: 2
  min_contrast: 0.005
  local_dimensions: 128
  words: 128
  power: 1
