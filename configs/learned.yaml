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
loops:
  chance_agreement: 0.115
  pace: 0.4  # Patches lose their agreement sooner than dense SIFT does.
  search_every: 1  # A search costs nothing beside the network.
