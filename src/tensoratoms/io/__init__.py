"""One file per format: file to source, result to file."""
