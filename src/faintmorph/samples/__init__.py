"""Label tables, folds, faint copies, and stamps from tiles or from the cutout service."""
