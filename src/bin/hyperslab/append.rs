//! `hyperslab abandon`, and what other commands say of a dataset's appends.

use std::ffi::{OsStr, OsString};
use std::ops::Range;

use anyhow::{Context, Result, anyhow};
use clap::{Args, ValueHint};
use hyperslab::{Appended, Array, Dataset, ErrorKind, Location, PendingAppend};

use crate::source::Options;
use crate::{output, progress, value};

const EXAMPLES: &str = "\
Examples:
  hyperslab abandon s3://bucket/forecast.zarr time 96:100";

/// Give up a pending append whose worker is dead
///
/// Its rows get their labels and missing values, and the rows that waited behind it appear. `info`
/// lists the pending appends. Running an append again finishes it too, and keeps its values.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Abandon {
    /// The dataset's path or URL
    #[arg(value_hint = ValueHint::AnyPath)]
    dest: OsString,
    /// The dimension of the append
    #[arg(value_name = "DIM", value_hint = ValueHint::Other)]
    dimension: String,
    /// Its rows, as `info` shows them
    #[arg(value_name = "START:STOP", value_parser = rows, value_hint = ValueHint::Other)]
    rows: Range<u64>,
    #[command(flatten)]
    options: Options,
}

fn rows(text: &str) -> Result<Range<u64>, &'static str> {
    let ends =
        text.split_once(':').and_then(|(start, stop)| start.parse().ok().zip(stop.parse().ok()));
    ends.map(|(start, stop)| start..stop).ok_or("write them as START:STOP")
}

/// Rows as commands print and take them.
pub fn spell(rows: Range<u64>) -> String {
    format!("{}:{}", rows.start, rows.end)
}

impl Abandon {
    pub async fn run(self) -> Result<()> {
        let spinner = progress::spinner("abandoning");
        let dataset =
            Dataset::from_group(&self.options.open(&self.dest).await?.into_group()?).await?;
        let all = dataset.pending_appends().await?;
        let name = |dimension: &str, rows| format!("{dimension} {}", spell(rows));
        let wanted =
            all.iter().find(|it| it.dimension() == self.dimension && it.rows() == self.rows);
        let wanted = wanted.with_context(|| {
            let names: Vec<String> = all.iter().map(|it| name(it.dimension(), it.rows())).collect();
            format!(
                "{}: no append to {} is pending; the pending ones are [{}]",
                Location::new(&self.dest),
                name(&self.dimension, self.rows.clone()),
                names.join(", ")
            )
        })?;
        let outcome = match dataset.abandon(wanted).await? {
            true => "abandoned; `copy --update` can give these rows values",
            false => "was complete, and keeps its values",
        };
        drop(spinner);
        output::print([format!("{} {outcome}", spell(self.rows))])
    }
}

/// The line that `copy --append` prints.
pub fn outcome(appended: &Appended) -> String {
    let stored = match appended.was_already_there() {
        true => "already there (nothing was stored)",
        false => "appended",
    };
    let seen = match appended.is_visible() {
        true => "visible",
        false => "not yet visible, since an earlier append is pending",
    };
    format!("{} {stored}, {seen}", spell(appended.rows()))
}

/// Adds the command's own way to write by label.
pub fn explain(error: hyperslab::Error, dimension: &str) -> anyhow::Error {
    match error.kind() {
        ErrorKind::AlreadyExists => anyhow!("{error}, with `copy --update {dimension}`"),
        _ => error.into(),
    }
}

/// The labels of a pending append, as `--where` takes them.
pub fn labels(dataset: &Dataset, pending: &PendingAppend) -> Result<Vec<value::Value>> {
    let (coordinate, labels) = (dataset.variable(pending.dimension())?, pending.labels());
    value::physical(labels, coordinate.calendar(), || coordinate.dates(labels))
}

/// The cells of a pending append, as `info` shows it.
pub fn describe(dataset: &Dataset, pending: &PendingAppend) -> Result<Vec<String>> {
    let labels = match &labels(dataset, pending)?[..] {
        [first, .., last] => format!("{first} to {last}"),
        one => one.iter().map(ToString::to_string).collect(),
    };
    let state = if pending.is_complete() { "complete" } else { "unfinished" };
    let rows = format!("  {} {}", pending.dimension(), spell(pending.rows()));
    Ok(vec![rows, state.into(), labels, format!("[{}]", pending.variables().join(", "))])
}

/// Warns if the array at `dest`, which has just grown along an axis, has left others behind.
pub async fn warn_of_shorter(options: &Options, dest: &OsStr, array: &Array, axis: usize) {
    let name = array.dimension_names().and_then(|names| names.into_iter().nth(axis));
    let Some(name) = name.filter(|name| !name.is_empty()) else { return };
    // The values are stored, so a group that cannot be read is no failure.
    let Ok(Some(dataset)) = options.above(dest).dataset_if_any().await else { return };
    let is_shorter = |other: &Array| {
        let axes = other.dimension_names().unwrap_or_default().into_iter().zip(other.shape());
        axes.into_iter().any(|(own, len)| own == name && len < array.shape()[axis])
    };
    let members = [dataset.coordinates(), dataset.variables()].concat();
    let shorter = members.iter().filter(|member| is_shorter(member.array()));
    let shorter: Vec<&str> = shorter.map(|member| member.name()).collect();
    if !shorter.is_empty() {
        output::report(format_args!(
            "warning: others along {name:?} are now shorter ({}); `copy --append` grows all at once",
            shorter.join(", ")
        ));
    }
}
