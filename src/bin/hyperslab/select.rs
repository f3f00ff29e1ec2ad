//! The `--select` flag.

use anyhow::Result;
use clap::{Args, ValueHint};
use hyperslab::Selection;

#[derive(Args)]
pub struct Select {
    /// The part of the array, as in NumPy: '0, 10:20, ::2'
    ///
    /// An index drops its axis, and a negative one counts from the end. A slice is START:STOP:STEP,
    /// a list is [3, 9], and ... stands for the axes between. Omitted axes are whole. Dimensions can
    /// be named too: 'time=-1, lat=100:200'.
    #[arg(short, long, value_name = "SELECTION", allow_hyphen_values = true)]
    #[arg(value_parser = checked, value_hint = ValueHint::Other)]
    select: Option<String>,
}

fn checked(text: &str) -> hyperslab::Result<String> {
    text.parse::<Selection>().map(|_| text.to_owned())
}

impl Select {
    pub fn text(&self) -> &str {
        self.select.as_deref().unwrap_or_default()
    }

    pub fn selection(&self) -> Result<Selection> {
        Ok(self.text().parse()?)
    }
}
