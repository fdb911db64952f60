# MultiVLAD: 14 tiles for each place, so that a query may show only a part of it.
encoder:
  tiles: true
