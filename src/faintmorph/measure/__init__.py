"""Background, detection, Petrosian radius and shape: arrays in, arrays out."""
