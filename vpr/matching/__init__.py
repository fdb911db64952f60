"""Two views compared: landmark alignment, and relative and absolute pose."""
