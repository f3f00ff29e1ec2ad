//! `hyperslab diff`.

use std::ffi::OsString;

use anyhow::{Result, ensure};
use clap::{Args, ValueHint};
use hyperslab::Location;

use crate::numbers::counted;
use crate::source::Options;
use crate::{output, progress};

const EXAMPLES: &str = "\
Examples:
  hyperslab diff era5.zarr s3://bucket/era5.zarr
  hyperslab diff --tolerance 0.01 era5.zarr/t2m t2m.zarr";

/// Compare two arrays or groups, whatever their chunks, codecs and format
///
/// The exit status is 0 if their values, shapes and attributes are equal. Otherwise it is 1, and a line
/// for each difference says where it lies.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Diff {
    /// The path or URL of an array, a group or a single file
    #[arg(value_hint = ValueHint::AnyPath)]
    a: OsString,
    /// The same for the other side
    #[arg(value_hint = ValueHint::AnyPath)]
    b: OsString,
    /// How far apart decoded numbers may be, and still count as equal
    #[arg(long, value_name = "X", default_value = "0", value_parser = tolerance)]
    #[arg(value_hint = ValueHint::Other)]
    tolerance: f64,
    #[command(flatten)]
    options: Options,
}

fn tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&number| number >= 0.0).ok_or("write a number from 0, such as 1e-6")
}

impl Diff {
    pub async fn run(self) -> Result<()> {
        let bar = progress::bar("comparing", 0);
        let (a, b) =
            futures::future::try_join(self.options.open(&self.a), self.options.open(&self.b))
                .await?;
        let diff = hyperslab::diff(a, b).tolerance(self.tolerance);
        let differences = diff.on_progress(progress::follower(&bar)).run().await?;
        drop(bar);
        let printed = output::print(differences.iter().map(ToString::to_string));
        // A closed pipe must not turn a difference into success.
        let [a, b] = [&self.a, &self.b].map(Location::new);
        let count = counted(differences.len() as u64, "difference");
        ensure!(differences.is_empty(), "found {count} between {a} and {b}");
        printed
    }
}
