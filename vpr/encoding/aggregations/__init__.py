"""Ways to pool local descriptors into blocks of sums. `vpr.encoding.tables` lists them."""
