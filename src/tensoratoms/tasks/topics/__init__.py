"""Lasting topics and short events in dated texts."""

from tensoratoms.tasks.topics.estimator import DynamicTopics

__all__ = ["DynamicTopics"]
