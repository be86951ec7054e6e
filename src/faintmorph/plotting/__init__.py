"""Figures, thumbnails and pages."""
