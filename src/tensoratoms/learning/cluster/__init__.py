"""Learning and coding on a Dask cluster. Workers read the samples, and the driver takes the steps."""

try:
    import distributed  # noqa: F401
except ImportError as error:
    raise ImportError('A cluster needs Dask. Install with: pip install "dask[array,distributed]"') from error
