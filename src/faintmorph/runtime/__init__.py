"""Errors, atomic writes, progress, executors and checkpoints. Nothing here knows of astronomy."""
