//! The values of a slice that get a pixel, and their colours.

use anyhow::{Result, bail, ensure};
use colorous::Color;
use futures::TryStreamExt;
use hyperslab::{Attribute, Axis, Complex, DataType, Slab};

use crate::progress;
use crate::slice::Slice;

/// The colour of missing values. The colour map has no grey.
pub const MISSING: Color = Color { r: 160, g: 160, b: 160 };

/// The colour for a level from 0 to 1. Equal steps look equal, also to the colour-blind.
pub fn color(level: Option<f64>) -> Color {
    level.map_or(MISSING, |level| colorous::VIRIDIS.eval_continuous(level))
}

/// A size in pixels, scaled from a slice's `lens`, with no side under `least`.
pub fn scaled(lens: [u64; 2], scale: f64, least: usize) -> [usize; 2] {
    lens.map(|len| ((len as f64 * scale).round() as usize).max(least))
}

/// A selection that can be drawn.
pub struct Plane<'a> {
    slice: &'a Slice,
    /// The axes of the selected slab that run down and across.
    axes: [usize; 2],
    pub lens: [u64; 2],
}

impl<'a> Plane<'a> {
    pub fn new(slice: &'a Slice) -> Result<Plane<'a>> {
        let (array, data_type) = (slice.array(), slice.data_type()?);
        let is_numeric = Slab::scalar(1_u8).cast(data_type.clone()).is_ok();
        ensure!(is_numeric, "values of type {data_type} cannot be drawn; try `hyperslab cat`");
        let shape = &slice.shape;
        ensure!(!shape.contains(&0), "there is nothing to draw in the shape {shape:?}");
        let mut axes: Vec<usize> = (0..shape.len()).collect();
        while let (3.., Some(flat)) = (axes.len(), axes.iter().position(|&axis| shape[axis] == 1)) {
            axes.remove(flat);
        }
        let [down, across] = axes[..] else {
            let advice = match array.shape().len() {
                0 | 1 => "try `hyperslab cat`".into(),
                rank => format!("pick a slice, as with --select '{}:,:'", "0,".repeat(rank - 2)),
            };
            bail!("a picture needs 2 axes, not the shape {shape:?}; {advice}");
        };
        Ok(Plane { slice, axes: [down, across], lens: [shape[down], shape[across]] })
    }

    /// Reads at most one value for each pixel of a picture of this height and width.
    pub async fn read(&self, size: [usize; 2]) -> Result<Picture> {
        let counts = [0, 1].map(|side| self.lens[side].min(size[side] as u64) as usize);
        let sampled = |axis| {
            let Some(side) = self.axes.iter().position(|&drawn| drawn == axis) else {
                return Axis::from(0);
            };
            // The middle of each of `count` equal stretches.
            let (len, count) = (u128::from(self.lens[side]), counts[side] as u128);
            (0..count).map(|i| ((2 * i + 1) * len / (2 * count)) as u64).collect::<Vec<_>>().into()
        };
        let selection = self
            .slice
            .selection
            .clone()
            .then((0..=self.axes[1]).map(sampled).collect::<Vec<Axis>>());
        let _spinner = progress::spinner("reading");
        let (marks, mut values) =
            (missing_marks(self.slice), vec![f64::NAN; counts[0] * counts[1]]);
        let known = |value: f64| {
            if value.is_finite() && !marks.contains(&value) { value } else { f64::NAN }
        };
        let mut blocks = self.slice.array().read_blocks(selection);
        while let Some((position, block)) = blocks.try_next().await? {
            let block = self.slice.finish(block).await?;
            let start = position[0] as usize * counts[1] + position[1] as usize;
            let rows = values[start..].chunks_mut(counts[1]);
            for (row, read) in rows.zip(reals(&block)?.chunks(block.shape()[1] as usize)) {
                row.iter_mut().zip(read).for_each(|(value, &read)| *value = known(read));
            }
        }
        let known = values.iter().copied().filter(|value| !value.is_nan());
        let range = known.clone().reduce(f64::min).zip(known.reduce(f64::max));
        Ok(Picture { size, lens: self.lens, counts, values, range })
    }
}

/// The values as floats; of complex ones, their magnitudes.
fn reals(slab: &Slab) -> Result<Vec<f64>> {
    if !matches!(slab.data_type(), DataType::Complex64 | DataType::Complex128) {
        return Ok(slab.cast(DataType::Float64)?.to_vec()?);
    }
    Ok(slab
        .cast(DataType::Complex128)?
        .as_slice::<Complex<f64>>()?
        .iter()
        .map(|z| z.re.hypot(z.im))
        .collect())
}

/// The values that stand for "no data": the CF attributes', and the fill value unless it is zero,
/// which most writers choose by default and which is real data in an image.
fn missing_marks(slice: &Slice) -> Vec<f64> {
    if slice.decodes {
        return Vec::new();
    }
    let array = slice.array();
    let attributes = array.attributes();
    let listed = ["_FillValue", "missing_value"].into_iter().flat_map(|name| {
        let value = &attributes[name];
        value.as_array().unwrap_or(std::slice::from_ref(value))
    });
    // An attribute is a double, so it equals no value until it is rounded as they were.
    let rounded = |mark: &Attribute| Slab::scalar(mark.as_f64()?).cast(array.data_type()).ok();
    let is_mark = |fill: &Slab| {
        *fill.data_type() != DataType::Bool && fill.as_bytes().iter().any(|&byte| byte != 0)
    };
    let marks = listed.filter_map(rounded).chain(array.fill_value().filter(is_mark));
    marks.filter_map(|mark| reals(&mark).ok()).flatten().collect()
}

pub struct Picture {
    /// The height and width in pixels.
    pub size: [usize; 2],
    lens: [u64; 2],
    /// The rows and columns of `values`, where NaN is a missing one.
    counts: [usize; 2],
    values: Vec<f64>,
    range: Option<(f64, f64)>,
}

impl Picture {
    /// Where a pixel's value lies in the range, from 0 to 1.
    pub fn level(&self, y: usize, x: usize) -> Option<f64> {
        let (row, column) = (y * self.counts[0] / self.size[0], x * self.counts[1] / self.size[1]);
        let (value, (low, high)) = (self.values[row * self.counts[1] + column], self.range?);
        // Halves, since the difference of two floats may overflow.
        let (above, span) = (value / 2.0 - low / 2.0, high / 2.0 - low / 2.0);
        (!value.is_nan()).then_some(if span > 0.0 { above / span } else { 0.5 })
    }

    pub fn has_missing(&self) -> bool {
        self.values.iter().any(|value| value.is_nan())
    }

    /// The least and the greatest value, with six digits or as many as tell them apart.
    pub fn labels(&self) -> Option<[String; 2]> {
        let (low, high) = self.range?;
        let label = |value: f64, digits: usize| {
            let is_whole = value.fract() == 0.0 && value.abs() < 1e10;
            let rounded = format!("{value:.digits$e}").parse().unwrap_or(value);
            if is_whole { value.to_string() } else { format!("{rounded:?}") }
        };
        let mut labels = (5..17).map(|digits| [label(low, digits), label(high, digits)]);
        labels.find(|[least, greatest]| least != greatest || low == high)
    }

    /// The slice's size, and how much of it is drawn.
    pub fn extent(&self) -> String {
        let ([rows, columns], [down, across]) = (self.lens, self.counts);
        match [down as u64, across as u64] == self.lens {
            true => format!("{rows} x {columns}"),
            false => format!("{rows} x {columns}, sampled to {down} x {across}"),
        }
    }
}
