"""The Tucker and CP models: start, encode, statistics, update, reconstruct."""
