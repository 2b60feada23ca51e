"""Files and frames to Arrow batches and back. Knows no kind of forecast."""
