//! The documents of Zarr v2.

mod codecs;
