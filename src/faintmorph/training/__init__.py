"""Networks, augmentation, recipes and export. The only importer of torch."""
