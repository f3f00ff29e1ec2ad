//! Stores on top of `object_store`: buckets of S3, GCS and Azure, and the caller's own.

#[cfg(feature = "azure")]
pub(super) mod azure;
mod bucket;
mod cloud;
mod configuration;
mod connector;
mod encoding;
#[cfg(feature = "object_store-0_14")]
mod foreign;
#[cfg(feature = "gcs")]
pub(super) mod gcs;
#[cfg(any(feature = "azure", feature = "gcs"))]
mod oauth;
pub(super) mod s3;
mod service;
mod upload;

#[cfg(feature = "object_store-0_14")]
pub use self::foreign::from_object_store_0_14;
