"""Ways to mend forecasts. Each kind names those that suit it, and binds them to its columns."""
