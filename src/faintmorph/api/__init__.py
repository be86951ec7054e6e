"""One module for each verb: it checks the arguments, opens the files, and calls the packages above it."""
