//! `hyperslab create`.

use std::ffi::OsString;

use anyhow::{Result, bail};
use clap::{Args, ValueHint};
use hyperslab::{Array, Compressor, DataType, Slab, ZarrFormat};

use crate::numbers::{PerAxis, zarr_format};
use crate::source::Options;

const EXAMPLES: &str = "\
Examples:
  hyperslab create era5.zarr/d2m --like era5.zarr/t2m
  hyperslab create grid.zarr --shape 0,721,1440 --type float32 --dimension-names time,lat,lon
  hyperslab create volume.zarr --shape 4096,4096 --type uint8 --chunks 64,64 --shards 1024,1024";

/// Create an empty array
///
/// All of it reads as the fill value, until `put` writes to it. In a group it takes the group's
/// format, and enters its consolidated metadata.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Create {
    /// The new array's path or URL
    #[arg(value_hint = ValueHint::AnyPath)]
    dest: OsString,
    /// Take the type, shape, encoding and attributes of this array; other flags change them
    #[arg(long, value_name = "SOURCE", value_hint = ValueHint::AnyPath)]
    like: Option<OsString>,
    /// The length of each axis
    #[arg(long, value_name = "I,J,...", value_hint = ValueHint::Other)]
    #[arg(required_unless_present = "like")]
    shape: Option<PerAxis>,
    /// The data type, such as float32, uint8, U16 or datetime64[s]
    #[arg(long = "type", value_name = "TYPE", value_hint = ValueHint::Other)]
    #[arg(required_unless_present = "like", conflicts_with = "like")]
    data_type: Option<DataType>,
    /// The name of each axis, which xarray needs
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', value_hint = ValueHint::Other)]
    dimension_names: Option<Vec<String>>,
    /// The shape of a chunk [default: up to 4 MiB]
    #[arg(long, value_name = "I,J,...", value_hint = ValueHint::Other)]
    chunks: Option<PerAxis>,
    /// The shape of a shard, which holds many chunks. It implies Zarr v3
    #[arg(long, value_name = "I,J,...", value_hint = ValueHint::Other)]
    shards: Option<PerAxis>,
    /// The version of Zarr [default: its group's, SOURCE's, or 2]
    #[arg(long, value_name = "2|3", value_parser = zarr_format, value_hint = ValueHint::Other)]
    zarr_format: Option<ZarrFormat>,
    /// The compressor, as for `copy` [default: blosc:lz4]
    #[arg(long, value_hint = ValueHint::Other)]
    compressor: Option<Compressor>,
    /// The number that an unwritten value reads as
    #[arg(long, value_name = "NUMBER", value_parser = number, value_hint = ValueHint::Other)]
    #[arg(allow_hyphen_values = true)]
    fill_value: Option<Slab>,
    #[command(flatten)]
    options: Options,
}

/// Integers are kept whole, since a float has too few digits for some.
fn number(text: &str) -> Result<Slab, &'static str> {
    let whole = text.parse::<i64>().map(Slab::scalar).or(text.parse::<u64>().map(Slab::scalar));
    whole.ok().or(text.parse::<f64>().ok().map(Slab::scalar)).ok_or("write a number, or NaN")
}

impl Create {
    pub async fn run(self) -> Result<()> {
        let mut array = match (&self.like, self.data_type) {
            (Some(like), _) => {
                let like = self.options.open_array(like).await?;
                let array = Array::builder_like(&like).attributes(like.attributes());
                let wanted = self.zarr_format.or(self.shards.as_ref().map(|_| ZarrFormat::V3));
                match like.zarr_format().filter(|_| like.dimension_names().is_some()) {
                    Some(format) if wanted.is_some_and(|wanted| wanted != format) => bail!(
                        "the formats mark a variable's missing values in other ways, and --like \
                         does not convert them; convert it first with `hyperslab copy --zarr-format`"
                    ),
                    Some(format) => array.zarr_format(format),
                    None => array,
                }
            }
            (None, Some(data_type)) => Array::builder([0], data_type),
            (None, None) => bail!("give --like, or --shape and --type"),
        };
        if let Some(shape) = self.shape {
            array = array.shape(shape.0);
        }
        if let Some(names) = self.dimension_names {
            array = array.dimension_names(names);
        }
        if let Some(chunks) = self.chunks {
            array = array.chunks(chunks.0);
        }
        if let Some(shards) = self.shards {
            array = array.shards(shards.0);
        }
        if let Some(format) = self.zarr_format {
            array = array.zarr_format(format);
        }
        if let Some(compressor) = self.compressor {
            array = array.compressor(compressor);
        }
        if let Some(value) = self.fill_value {
            array = array.fill_value(value);
        }
        Ok(array.create(self.options.locate(&self.dest)).await.map(drop)?)
    }
}
