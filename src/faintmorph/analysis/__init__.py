"""Metrics, comparisons, figures and the report."""
