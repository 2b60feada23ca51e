"""Mergeable tallies, the verdict rule, the slice search and the sequential test."""
