"""Filling the gaps of any tensor, with a model that is chosen on held-out entries."""

from tensoratoms.tasks.impute.completion import Completion, complete, impute

__all__ = ["Completion", "complete", "impute"]
