"""Makes runs in this process, in local child processes or on a Dask cluster."""
