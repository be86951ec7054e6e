"""Errors, guarded and atomic writes, locks, progress, executors and checkpoints. Nothing here knows of astronomy."""
