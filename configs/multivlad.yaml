# MultiVLAD: 14 tiles for each place, so that a query may show only a part of it.
encoder:
  model: multivlad
  tiles: true
  bin_sizes: [4, 8, 12] # A query that shows one tile sees it two or three times as large.
  words: 256
