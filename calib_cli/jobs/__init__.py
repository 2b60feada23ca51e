"""One module for each command: options in, a report out."""
