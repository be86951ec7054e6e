"""Survey profiles, which file covers what, pixels, measuring, stamps and network input."""
