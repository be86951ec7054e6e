"""A synthetic sky with known truth. Needs the `mock` extra."""
