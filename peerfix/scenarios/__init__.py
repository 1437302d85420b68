"""Replay, evaluation and simulation."""
