//! `hyperslab stats`.

use anyhow::Result;
use clap::Args;
use hyperslab::{DataType, Slab, Statistics, TimeUnit};

use crate::select::Select;
use crate::slice::Slice;
use crate::source::Source;
use crate::value::{Float, Json, Value};
use crate::{output, progress};

const EXAMPLES: &str = "\
Examples:
  hyperslab stats era5.zarr t2m
  hyperslab stats --json era5.zarr t2m --where 'time=2024-02, lat=47..55, lon=5..15'";

/// Count an array's values, and give their minimum, maximum and mean
///
/// The values are decoded, and the missing ones are counted apart. Any size needs little memory, and
/// each chunk is fetched once.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Stats {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    select: Select,
    /// Print one line of JSON
    #[arg(long)]
    json: bool,
}

impl Stats {
    pub async fn run(self) -> Result<()> {
        let slice = Slice::open(&self.source, &self.select, true, false).await?;
        let spinner = progress::spinner("reading");
        let found = slice.variable.statistics(slice.selection.clone()).await?;
        drop(spinner);
        let extremes = found.extremes().map(|slab| slice.values(slab)).transpose()?;
        let mut extremes = extremes.into_iter().flatten();
        let facts = [
            ("count", Some(Value::Integer(found.count().into()))),
            ("missing", Some(Value::Integer(found.missing().into()))),
            ("min", extremes.next()),
            ("max", extremes.next()),
            ("mean", mean(&slice, &found)?),
        ];
        if self.json {
            let members = facts.map(|(name, value)| match value {
                Some(value) => format!("\"{name}\": {}", Json(&value)),
                None => format!("\"{name}\": null"),
            });
            return output::print([format!("{{{}}}", members.join(", "))]);
        }
        output::print(facts.map(|(name, value)| {
            format!("{name:9}{}", value.map_or("none".into(), |value| value.to_string()))
        }))
    }
}

/// That of times is a time, to the millisecond.
fn mean(slice: &Slice, found: &Statistics) -> Result<Option<Value>> {
    let Some(mean) = found.mean() else { return Ok(None) };
    if !matches!(slice.data_type()?, DataType::DateTime(_) | DataType::TimeDelta(_)) {
        return Ok(Some(Value::Float(Float::Double(mean))));
    }
    let since_1970 = DataType::TimeDelta(TimeUnit::Millisecond.into());
    let time = Slab::from_times(since_1970, [1], [Some((mean * 1e3).round() as i64)])?;
    Ok(slice.values(&time)?.pop())
}
