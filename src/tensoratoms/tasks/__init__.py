"""Jobs built on the dictionaries: arrays in, arrays out."""
