# `fast` with spatial distribution entropy (SDE).
encoder:
  sde: true
