"""Formulas: arrays in, arrays out. No files, no options, no printing."""
