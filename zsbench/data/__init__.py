"""The dataset file, the open suite, and the synthetic dataset."""

__all__ = ["file", "hdf5", "stacked", "suite"]
