//! The `--select` flag, and a selection of a few of the values that it selects.

use anyhow::{Context, Result};
use clap::{Args, ValueHint};
use hyperslab::{Array, Axis, Selection};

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

    /// Selects less: `keep` is given the number of each axis of the selected slab, and gives
    /// positions along that axis, which must be inside it.
    pub fn narrow(&self, array: &Array, keep: impl Fn(usize) -> Vec<u64>) -> Result<Selection> {
        // The library judges the text, so what follows meets only selections that fit.
        array.shape_of(self.selection()?)?;
        let (mut axes, mut kept) = (Vec::new(), 0);
        for (text, len) in self.by_axis(array)?.into_iter().zip(array.shape()) {
            let position = |word: &str| -> Result<u64> {
                let (at, len) = (word.trim().parse::<i128>()?, i128::from(len));
                Ok((if at < 0 { at + len } else { at }).clamp(0, len).try_into()?)
            };
            let positions: Vec<u64> = if let Some(list) = text.strip_prefix('[') {
                let listed: Vec<&str> = list.trim_end_matches(']').split(',').collect();
                keep(kept)
                    .into_iter()
                    .map(|i| position(listed[i as usize]))
                    .collect::<Result<_>>()?
            } else if text.contains(':') {
                let word =
                    |i| text.split(':').nth(i).map(str::trim).filter(|word| !word.is_empty());
                let start = word(0).map_or(Ok(0), position)?;
                let step = word(2).map_or(Ok(1), position)?;
                keep(kept).into_iter().map(|i| start + i * step).collect()
            } else {
                axes.push(text.parse()?);
                continue;
            };
            axes.push(Axis::from(positions));
            kept += 1;
        }
        Ok(axes.into())
    }

    /// The text for each of the array's axes.
    fn by_axis(&self, array: &Array) -> Result<Vec<&str>> {
        let mut in_list = false;
        let items = self.text().trim().split_terminator(|c| {
            in_list = c == '[' || (in_list && c != ']');
            c == ',' && !in_list
        });
        let (named, placed): (Vec<&str>, Vec<&str>) =
            items.map(str::trim).partition(|item| item.contains('='));
        let mut sides = placed.split(|&item| item == "...");
        let (leading, trailing) =
            (sides.next().unwrap_or_default(), sides.next().unwrap_or_default());
        let between = vec![":"; array.shape().len() - leading.len() - trailing.len()];
        let (mut axes, names) = ([leading, &between, trailing].concat(), array.dimension_names());
        for (name, text) in named.iter().filter_map(|item| item.rsplit_once('=')) {
            let axis = names.iter().flatten().position(|known| known == name.trim());
            axes[axis.with_context(|| format!("no dimension is named {name:?}"))?] = text.trim();
        }
        Ok(axes)
    }
}
