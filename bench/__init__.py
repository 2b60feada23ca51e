"""Side-by-side timings of whole processes: `make bench`."""
