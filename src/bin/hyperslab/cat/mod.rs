//! `hyperslab cat`.

mod slabs;
mod streamed;
mod summary;
mod table;

use std::io::Write;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use hyperslab::{DataType, Slab};

use self::slabs::for_each_slab;
use crate::output;
use crate::select::Select;
use crate::slice::Slice;
use crate::source::Source;

const EXAMPLES: &str = "\
Examples:
  hyperslab cat era5.zarr t2m --select '0, 100:104, ::360'
  hyperslab cat era5.zarr t2m --where 'lat=48.1, lon=11.6' --format table > series.csv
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
    /// Give physical values and dates, as xarray decodes them
    #[arg(long)]
    decode: bool,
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
    /// Decoded CSV with a header: a line for each value, after its label on each dimension
    Table,
}

impl Cat {
    pub async fn run(self) -> Result<()> {
        let screen = output::screen();
        ensure!(
            screen.is_none() || !matches!(self.format, Format::Raw | Format::Npy),
            "this format is binary and would garble the terminal; redirect it to a file or a pipe"
        );
        let decodes = self.decode || self.format == Format::Table;
        let slice = Slice::open(&self.source, &self.select, decodes, screen.is_some()).await?;
        let mut out = output::stdout();
        match (self.format, screen) {
            (Format::Text, Some(screen)) => summary::write(&slice, screen, &mut out).await?,
            (Format::Text, None) => streamed::text(&slice, &mut out).await?,
            (Format::Csv, _) => streamed::csv(&slice, &mut out).await?,
            (Format::Json, _) => streamed::json(&slice, &mut out).await?,
            (Format::Table, _) => table::write(&slice, &mut out).await?,
            (Format::Raw, _) => binary(&slice, |_| Ok(Vec::new()), &mut out).await?,
            (Format::Npy, _) => {
                binary(&slice, |it| it.npy_header(&slice.shape[..]), &mut out).await?
            }
        }
        out.flush()?;
        if screen.is_some() {
            slice.hint(&self.select).await;
        }
        Ok(())
    }
}

async fn binary(
    slice: &Slice,
    header: impl Fn(&DataType) -> hyperslab::Result<Vec<u8>>,
    out: &mut impl Write,
) -> Result<()> {
    let (header_if_empty, mut written) = (header(&slice.data_type()?)?, None);
    // The header waits for the first slab, so that an array which cannot be read prints nothing.
    let write = async |slab: Slab| {
        match written.replace(slab.data_type().clone()) {
            None => out.write_all(&header(slab.data_type())?)?,
            Some(before) => ensure!(
                before == *slab.data_type(),
                "these times do not all fit {before}; print them as text, or select fewer"
            ),
        }
        Ok(out.write_all(slab.as_bytes())?)
    };
    for_each_slab(slice, write).await?;
    Ok(if written.is_none() { out.write_all(&header_if_empty) } else { Ok(()) }?)
}
