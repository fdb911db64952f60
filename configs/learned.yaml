# DINOv2's patch features in place of dense SIFT, for the hardest places. Needs the extra `learned`.
encoder:
  model: learned
  features: dinov2
  side: 336
  local_dimensions: 32
  local_row: false
  landmark_dimensions: 96
  words: 512
  power: 0.5
