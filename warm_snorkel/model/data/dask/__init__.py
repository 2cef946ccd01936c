"""A pool that stays on a Dask cluster."""
