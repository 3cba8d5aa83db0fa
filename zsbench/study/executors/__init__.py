"""Makes each run in a new process, on this machine or on a Dask cluster."""
