# DINOv2's patch features in place of dense SIFT, for the hardest places. Needs the extra `learned`.
encoder:
  model: learned
  features: dinov2
  side: 308
  local_dimensions: 64
  landmark_dimensions: 96
  words: 256
loops:
  chance_agreement: 0.08
