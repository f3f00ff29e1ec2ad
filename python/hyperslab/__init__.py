"""Reads and writes Zarr v2 and v3 on local disk, S3, GCS, Azure and HTTP, from many workers.

It also opens npy, npz, safetensors and zip files, and kerchunk references.

- `open` and `create` give an `Array`, which is indexed as NumPy's are, or a `Group`.
- `open_dataset` selects by label, in physical units, and appends whole runs.
- `copy`, `save`, `verify` and `diff` rechunk, convert and check.
- `to_zarr` writes xarray's datasets, and `CodecPipeline` puts the engine under zarr-python.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hyperslab import _numcodecs  # noqa: F401
from hyperslab._array import Array, Statistics
from hyperslab._buffered import BufferedWriter
from hyperslab._dataset import Appended, Dataset, LabeledArray, PendingAppend, open_dataset
from hyperslab._group import Group, create, create_group, open
from hyperslab._native import VERSION as __version__
from hyperslab._ops import Difference, Report, copy, diff, save, verify

if TYPE_CHECKING:
    from hyperslab._pipeline import CodecPipeline as CodecPipeline
    from hyperslab._to_zarr import to_zarr as to_zarr

__all__ = ["Array", "BufferedWriter", "Group", "__version__", "create", "create_group", "open"]
__all__ += ["Difference", "Report", "Statistics", "copy", "diff", "save", "verify"]
__all__ += ["Appended", "Dataset", "LabeledArray", "PendingAppend", "open_dataset"]

_OPTIONAL = {"CodecPipeline": ("_pipeline", "zarr-python 3"), "to_zarr": ("_to_zarr", "xarray")}
"""Their modules need other packages, so they are imported at their first use."""

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _OPTIONAL:
            raise AttributeError(f"module 'hyperslab' has no attribute {name!r}")
        module, needed = _OPTIONAL[name]
        try:
            return getattr(import_module(f"hyperslab.{module}"), name)
        except ImportError as error:
            # `help` fetches all that `dir` lists, and passes over no other error.
            raise AttributeError(f"hyperslab.{name} needs {needed}: {error}") from error

    def __dir__() -> list[str]:
        return [*_OPTIONAL, *(name for name in globals() if name in __all__ or name[:2] == "__")]
