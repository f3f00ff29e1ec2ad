//! Zip archives, which hold a Zarr store or an npz's arrays.

mod directory;
mod member;
mod store;

pub(super) use self::directory::{Members, read_directory};
pub(super) use self::member::Member;
pub(super) use self::store::{ZipStore, is_key};
