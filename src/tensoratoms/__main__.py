"""`python -m tensoratoms` runs the command line."""

from tensoratoms.cli import main

main()
