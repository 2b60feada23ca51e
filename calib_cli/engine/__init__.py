"""The passes over the rows, on threads or on Dask."""
