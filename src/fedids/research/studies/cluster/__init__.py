"""Running a study's cells on Dask's distributed scheduler."""
