"""Table formats, column names, coordinates, selection, cross-matching and sky masks."""
