"""Which files and HDUs are what; survey profiles, WCS and decompression; reading, cutting and writing stamps."""
