//! `hyperslab cat`.

mod streamed;
mod summary;

use std::io::Write;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use futures::TryStreamExt;
use hyperslab::{Array, Selection, Slab};
use indicatif::ProgressBar;

use crate::select::Select;
use crate::source::Source;
use crate::{numbers, output, progress};

const EXAMPLES: &str = "\
Examples:
  hyperslab cat era5.zarr t2m --select '0, 100:104, ::360'
  hyperslab cat era5.zarr t2m --select 'lat=120, lon=40' --format csv > series.csv
  hyperslab cat model.safetensors wte.weight --select 42 --format npy > row.npy";

/// Print an array's values
///
/// Values are streamed in C order, so an array of any size needs little memory. As text on a
/// terminal, more than 1,000 values are shortened to their corners, and only those are read.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Cat {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    select: Select,
    /// How to print the values
    #[arg(short, long, default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    /// For reading: a row on each line
    Text,
    /// The bytes of the values, little-endian
    Raw,
    /// A NumPy file
    Npy,
    /// A line for each row, or for each record after a header
    Csv,
    /// Nested lists
    Json,
}

impl Cat {
    pub async fn run(self) -> Result<()> {
        let screen = output::screen();
        ensure!(
            screen.is_none() || !matches!(self.format, Format::Raw | Format::Npy),
            "this format is binary and would garble the terminal; redirect it to a file or a pipe"
        );
        let (array, selection) = (self.source.open_array().await?, self.select.selection()?);
        let mut out = output::stdout();
        match (self.format, screen) {
            (Format::Text, Some(screen)) => {
                summary::write(&array, selection, screen, &mut out).await?
            }
            (Format::Text, None) => streamed::text(&array, &selection, &mut out).await?,
            (Format::Csv, _) => streamed::csv(&array, &selection, &mut out).await?,
            (Format::Json, _) => streamed::json(&array, &selection, &mut out).await?,
            (Format::Raw, _) => binary(&array, &selection, Vec::new(), &mut out).await?,
            (Format::Npy, _) => {
                let header = array.data_type().npy_header(array.shape_of(&selection)?)?;
                binary(&array, &selection, header, &mut out).await?;
            }
        }
        Ok(out.flush()?)
    }
}

async fn binary(
    array: &Array,
    selection: &Selection,
    mut header: Vec<u8>,
    out: &mut impl Write,
) -> Result<()> {
    // The header waits for the first slab, so that an array which cannot be read prints nothing.
    let write = |slab: Slab| {
        out.write_all(&std::mem::take(&mut header))?;
        Ok(out.write_all(slab.as_bytes())?)
    };
    for_each_slab(array, selection, write).await?;
    Ok(out.write_all(&header)?)
}

async fn for_each_slab(
    array: &Array,
    selection: &Selection,
    mut visit: impl FnMut(Slab) -> Result<()>,
) -> Result<()> {
    let items = numbers::product(&array.shape_of(selection)?);
    let bar = match array.data_type().item_size() {
        _ if !output::is_file() => ProgressBar::hidden(),
        Some(size) => progress::bar("reading", items.saturating_mul(size as u64)),
        None => progress::spinner("reading"),
    };
    let mut slabs = array.read_stream(selection);
    while let Some(slab) = slabs.try_next().await? {
        let bytes = slab.as_bytes().len() as u64;
        visit(slab)?;
        bar.inc(bytes);
    }
    Ok(())
}
