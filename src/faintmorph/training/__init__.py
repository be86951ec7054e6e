"""Samples, networks, recipes and export. The only importer of torch."""
