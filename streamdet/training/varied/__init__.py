"""The recipe for varied objects: MACH on coarse channels, correntropy, and a network."""
