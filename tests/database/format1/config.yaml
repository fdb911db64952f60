encoder:
  model: /srv/town/model.npz
  mask: null
  features: dense
  side: 160
  fit: area
  bin_sizes:
  - 8
  step: 4
  min_contrast: 0.0003
  keypoints: 2000
  roots:
  - 0.5
  local_dimensions: 32
  local_row: true
  landmark_dimensions: 32
  aggregation: vlad
  words: 16
  vocabularies: 1
  unit_residuals: false
  lcs: false
  normalise: intra
  power: null
  asmk_alpha: 3.0
  asmk_tau: 0.0
  tiles: false
  sde: false
  sde_joint: null
  sde_epsilon: 0.2
  whiten: 0
  rotate: false
  quantise: 0
  network:
    name: null
    layers:
    - -2
    - -1
    facet: value
    device: auto
    precision: auto
    threads: 1
    batch: null
    size: null
    mean:
    - 0.485
    - 0.456
    - 0.406
    std:
    - 0.229
    - 0.224
    - 0.225
    channels: rgb
    output: null
  netvlad:
    epochs: 5
    learning_rate: 0.002
    margin: 0.1
    positive_radius: 10.0
    negative_radius: 25.0
database:
  capacity: 20000
  compress_above: 20000
loops:
  threshold: 0.5
  candidates: 6
  search_every: 4
  chance_agreement: 0.1
  pace: 1.0
  adaptation: 100
  memory: 60.0
  judge_rivals: true
  cascade: false
  max_roll: 45.0
  keyframe_shift: 0.5
  recent_progress: 12.0
  recent_seconds: 2.0
  recent_metres: 2.0
  use_gps: true
  use_odometry: true
  radius: 25.0
  drift: 0.25
  height_tolerance: 1.2
metric:
  enabled: true
  place_kilobytes: 64
  min_inliers: 40
  min_agreement: 0.5
  max_position_sigma: 0.1
  max_rotation_sigma: 1.0
  depth_noise: 0.003
graph:
  translation_sigma: 0.03
  rotation_sigma: 0.5
  convention: g2o
  max_vertices: 100000
source:
  rate: null
  recursive: false
  geotags: null
  calibration: null
  intrinsics: null
  body_from_camera: null
  image_topic: null
  camera_info_topic: null
  depth_topic: null
  right_topic: null
  right_camera_info_topic: null
  odometry_topic: null
  gps_topic: null
  odometry_frame: null
  body_frame: null
  camera_frame: null
  max_gap: 2.0
  pose_tolerance: 0.1
  pair_tolerance: 0.02
evaluation:
  recall_at:
  - 1
  - 5
  - 10
  - 20
  centre: true
  adapt: false
  rerank: 100
  format: null
  radius: null
  tolerance: 2
  ignore: 0
  stride: 1
  suppress_panoramas: true
  cities:
  - cph
  - sf
  subtask: all
  threads: null
  scheduler: null
  cache_gigabytes: 10.0
node:
  queue_size: 1
  max_wait: 0.05
  starvation: 5.0
  reliability: auto
