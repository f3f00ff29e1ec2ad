//! One model of arrays and groups, and its spelling in Zarr v2.
