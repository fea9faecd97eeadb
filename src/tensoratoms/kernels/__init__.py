"""Compiled building blocks and the thread pool."""
