//! `hyperslab resize` and `hyperslab consolidate`.

use std::ffi::OsString;

use anyhow::Result;
use clap::{Args, ValueHint};

use crate::numbers::PerAxis;
use crate::progress;
use crate::source::Options;

const RESIZE: &str = "\
Examples:
  hyperslab resize era5.zarr/t2m 48,721,1440";

const CONSOLIDATE: &str = "\
Examples:
  hyperslab consolidate s3://bucket/era5.zarr";

/// Change an array's shape
///
/// New positions read as the fill value. Values outside the new shape are erased for good. Nothing
/// else may write to the array meanwhile.
#[derive(Args)]
#[command(after_help = RESIZE)]
pub struct Resize {
    /// The array's path or URL
    #[arg(value_hint = ValueHint::AnyPath)]
    dest: OsString,
    /// The new length of each axis
    #[arg(value_name = "I,J,...", value_hint = ValueHint::Other)]
    shape: PerAxis,
    #[command(flatten)]
    options: Options,
}

impl Resize {
    pub async fn run(self) -> Result<()> {
        let _spinner = progress::spinner("resizing");
        Ok(self.options.open_array(&self.dest).await?.resize(self.shape.0).await?)
    }
}

/// Write a group's consolidated metadata, so that it opens with one request
///
/// It is built from the nodes' own documents, so it also mends a stale or damaged one.
#[derive(Args)]
#[command(after_help = CONSOLIDATE)]
pub struct Consolidate {
    /// The group's path or URL
    #[arg(value_hint = ValueHint::AnyPath)]
    source: OsString,
    #[command(flatten)]
    options: Options,
}

impl Consolidate {
    pub async fn run(self) -> Result<()> {
        let _spinner = progress::spinner("consolidating");
        let group = self.options.unconsolidated().open(&self.source).await?.into_group()?;
        Ok(group.consolidate().await?)
    }
}
