"""Files that are given by URL: naming them safely, listing, fetching, and keeping copies while they are read."""
