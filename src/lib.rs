//! Reads and writes Zarr v2 and v3 arrays on local disk, S3, GCS, Azure and HTTP from async Rust,
//! and opens npy, npz, safetensors, IDX and zip files and kerchunk references in the same way.
//!
//! ```
//! # #[tokio::main] async fn main() -> hyperslab::Result<()> {
//! # let folder = tempfile::tempdir().unwrap();
//! # let place = folder.path().join("grid.zarr");
//! use hyperslab::{Array, DataType, Slab};
//!
//! let array = Array::builder([1000, 1000], DataType::Float32).create(&place).await?;
//! array.write((7, 0..3), Slab::from_vec([3], vec![1.0_f32, 2.0, 3.0])?).await?;
//!
//! let slab = Array::open(&place).await?.read((7, 1..3)).await?;
//! assert_eq!(slab.as_slice::<f32>()?, [2.0, 3.0]);
//! # Ok(()) }
//! ```
//!
//! | To | Start at |
//! | --- | --- |
//! | Open, read and write | [`Array`], [`Group`], [`open`] |
//! | Select by place and date, in physical units | [`Dataset`], [`Query`] |
//! | Say where, with which options | [`Location`] |
//! | Say which elements | [`Selection`] |
//! | Hold values | [`Slab`], [`DataType`] |
//! | Read many windows, or write many rows | [`Array::read_many`], [`Array::buffered`] |
//! | Create an array | [`ArrayBuilder`] |
//! | Write from many workers | [`Array::append`], [`Array::grow_to`], [`ArrayBuilder::open_or_create`] |
//! | Set limits, cache and count | [`Engine`] |
//! | Rechunk, convert and check | [`copy`], [`Bundle`], [`verify`], [`diff`] |
//! | Bring a store or a codec of your own | [`store`], [`Codec::register`] |
//!
//! Calls need a tokio runtime with its I/O and time drivers on. Leave out the command's dependencies:
//!
//! ```toml
//! hyperslab = { version = "0.2", default-features = false }
//! ```
//!
//! | Feature | Adds |
//! | --- | --- |
//! | `cli` (default) | The `hyperslab` command, and the next four features. |
//! | `azure` | `az://` and `abfs://` URLs, for Azure Blob Storage. |
//! | `gcs` | `gs://` URLs, for Google Cloud Storage. |
//! | `parquet` | Kerchunk references in Parquet. Those in JSON need no feature. |
//! | `pcodec` | The codec of that name. |
//! | `ndarray-0_17` | Slabs as `ndarray` arrays, and back. |
//! | `object_store-0_14` | Any `ObjectStore` as a store. |

// These keep the public API able to grow, and its failures documented.
#![warn(
    clippy::exhaustive_enums,
    clippy::exhaustive_structs,
    clippy::missing_errors_doc,
    clippy::return_self_not_must_use
)]

mod catalog;
mod chunks;
mod codec;
mod dataset;
mod dtype;
mod engine;
mod error;
mod files;
mod handles;
mod location;
mod metadata;
mod ops;
mod remedy;
mod selection;
mod slab;
pub mod store;

pub use dataset::{
    Appended, Calendar, Claim, Dataset, DatasetBuilder, Date, Label, LabeledSlab, Labels,
    PendingAppend, Query, Rows, Statistics, Variable,
};
pub use dtype::{
    ByteOrder, Complex, DataType, Element, Field, Fields, Index, IntoShape, TimeStep, TimeUnit,
};
pub use engine::{Engine, EngineBuilder, Stats, on_warning};
pub use error::{Error, ErrorKind, Result};
pub use half::{bf16, f16};
pub use handles::{Array, ArrayBuilder, BufferedWriter, Group, Node, ReadMany, StoredChunk, open};
pub use location::Location;
pub use metadata::{
    Attribute, Attributes, BloscCodec, BloscShuffle, Codec, CodecContext, Compressor, CustomCodec,
    Order, ZarrFormat,
};
pub use ops::{
    Bundle, CopyBuilder, DiffBuilder, Difference, Finding, Progress, Report, VerifyBuilder, copy,
    diff, verify,
};
pub use remedy::{Interface, set_interface};
pub use selection::{Axis, AxisKey, Selection};
pub use slab::{Slab, SlabBytes};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../docs/services.md")]
struct ServicesPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/datasets.md")]
struct DatasetsPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/arrays.md")]
struct ArraysPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/files.md")]
struct FilesPage;
