"""Plan, one task per tile, merge: on any executor."""
