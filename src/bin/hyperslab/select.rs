//! The flags `--select` and `--where`.

use anyhow::Result;
use clap::{Args, ValueHint};
use hyperslab::{Query, Selection};

#[derive(Args)]
pub struct Select {
    /// The part of the array by position, as in NumPy: '0, 10:20, ::2'
    ///
    /// An index drops its axis, and a negative one counts from the end. A slice is START:STOP:STEP,
    /// a list is [3, 9], and ... stands for the axes between. Omitted axes are whole. Dimensions can
    /// be named too: 'time=-1, lat=100:200'.
    #[arg(short, long, value_name = "SELECTION", allow_hyphen_values = true)]
    #[arg(value_parser = checked::<Selection>, value_hint = ValueHint::Other)]
    select: Option<String>,
    /// The part of a dataset by label: 'time=2024-01..2024-03, lat=48.1'
    ///
    /// One number or time picks the nearest label, and 2024-02 is that whole month. A range is
    /// FIRST..LAST with both ends, either of which may be left out, and a list is [Oslo, Bern].
    #[arg(long = "where", value_name = "LABELS")]
    #[arg(value_parser = checked::<Query>, value_hint = ValueHint::Other)]
    labels: Option<String>,
}

fn checked<T: std::str::FromStr>(text: &str) -> Result<String, T::Err> {
    text.parse::<T>().map(|_| text.to_owned())
}

impl Select {
    /// Both flags as they were typed.
    pub fn text(&self) -> String {
        Vec::from_iter(self.select.iter().chain(&self.labels).map(String::as_str)).join(", ")
    }

    pub fn has_positions(&self) -> bool {
        self.select.is_some()
    }

    pub fn has_labels(&self) -> bool {
        self.labels.is_some()
    }

    pub fn names_dimensions(&self) -> bool {
        self.select.as_ref().is_some_and(|text| text.contains('='))
    }

    pub fn query(&self) -> Result<Query> {
        let positions: Selection = self.select.as_deref().unwrap_or_default().parse()?;
        Ok(self.labels.as_deref().unwrap_or_default().parse::<Query>()?.with_positions(positions))
    }
}
