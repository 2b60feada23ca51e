"""Simulations that measure the statistical promises: `make validate`."""
