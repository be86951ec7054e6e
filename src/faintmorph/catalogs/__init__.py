"""Tables in and out, column names, selection, matching and sky masks."""
