"""Reads and writes Zarr arrays on local disk, S3 and HTTP, and reads npy and safetensors files.

>>> array = hyperslab.open("s3://bucket/era5.zarr/t2m")
>>> array[-1, 100:200, ::2]
"""

from hyperslab._array import Array
from hyperslab._group import Group, create, create_group, open

__all__ = ["Array", "Group", "create", "create_group", "open"]
