"""From column names and options to one plan for each model."""
