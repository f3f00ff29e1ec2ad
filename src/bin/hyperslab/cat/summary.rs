//! Text for a terminal, laid out and shortened as NumPy does.

use std::io::{self, Write};

use anyhow::Result;
use console::{Alignment, measure_text_width, pad_str};
use hyperslab::Axis;

use crate::output::Screen;
use crate::slice::Slice;
use crate::{numbers, progress};

/// More values than this are shortened.
const THRESHOLD: u64 = 1000;
/// How many positions are shown at each end of a shortened axis.
const EDGE: u64 = 3;
/// The corners of many axes are too many as well. Past this, an axis shows only its first position.
const MOST: u64 = 10_000;

/// The positions shown along one axis.
#[derive(Clone, Copy)]
struct Shown {
    len: u64,
    head: u64,
    tail: u64,
}

impl Shown {
    fn positions(self) -> Axis {
        (0..self.head).chain(self.len - self.tail..self.len).collect::<Vec<_>>().into()
    }

    fn is_short(self) -> bool {
        self.head + self.tail < self.len
    }
}

fn shorten(shape: &[u64]) -> Vec<Shown> {
    let is_large = numbers::product(shape) > THRESHOLD;
    let (mut axes, mut count) = (Vec::new(), 1);
    for &len in shape.iter().rev() {
        let (head, tail) = if is_large && len > 2 * EDGE { (EDGE, EDGE) } else { (len, 0) };
        let (head, tail) = if count * (head + tail) > MOST { (1, 0) } else { (head, tail) };
        count *= head + tail;
        axes.insert(0, Shown { len, head, tail });
    }
    axes
}

pub async fn write(slice: &Slice, screen: Screen, out: &mut impl Write) -> Result<()> {
    let shape = &slice.shape;
    if shape.contains(&0) {
        return Ok(writeln!(out, "[]")?);
    }
    let axes = shorten(shape);
    let spinner = progress::spinner("reading");
    let shown: Vec<Axis> = axes.iter().map(|axis| axis.positions()).collect();
    let slab = slice.finish(slice.array().read(slice.selection.clone().then(shown)).await?).await?;
    drop(spinner);
    let cells: Vec<String> = slice.values(&slab)?.iter().map(ToString::to_string).collect();
    let widest = cells.iter().map(|cell| measure_text_width(cell)).max().unwrap_or(0);
    // Padding to a long string would only scatter the short ones.
    let width = if widest > screen.columns / 3 { 0 } else { widest };
    let mut page = Page { out, cells: cells.iter(), width, columns: screen.columns };
    page.block(&axes, 1)?;
    writeln!(out)?;
    if axes.iter().any(|axis| axis.is_short()) {
        writeln!(
            out,
            "shortened from shape {shape:?}; narrow it with --select, or pipe it to get every value"
        )?;
    }
    Ok(())
}

struct Page<'a, W> {
    out: &'a mut W,
    cells: std::slice::Iter<'a, String>,
    /// What cells are padded to.
    width: usize,
    columns: usize,
}

impl<'a, W: Write> Page<'a, W> {
    fn cell(&mut self) -> std::borrow::Cow<'a, str> {
        pad_str(self.cells.next().map_or("", String::as_str), self.width, Alignment::Right, None)
    }

    /// Writes the next cells in brackets. Lines after the first start at `indent`.
    fn block(&mut self, axes: &[Shown], indent: usize) -> io::Result<()> {
        let [axis, inner @ ..] = axes else {
            let cell = self.cell();
            return write!(self.out, "{cell}");
        };
        let new_line = format!("{}{:indent$}", "\n".repeat(inner.len().max(1)), "");
        let mut column = indent;
        write!(self.out, "[")?;
        for slot in 0..axis.head + axis.tail + u64::from(axis.is_short()) {
            let is_gap = slot == axis.head && axis.is_short();
            let word = match (is_gap, inner) {
                (true, _) => "...".into(),
                (false, []) => self.cell(),
                (false, _) => "".into(),
            };
            let len = measure_text_width(&word);
            // A row may have to close as many brackets as it is indented by.
            if slot > 0 && inner.is_empty() && column + 1 + len + indent <= self.columns {
                write!(self.out, " ")?;
                column += 1;
            } else if slot > 0 {
                write!(self.out, "{new_line}")?;
                column = indent;
            }
            write!(self.out, "{word}")?;
            column += len;
            if !is_gap && !inner.is_empty() {
                self.block(inner, indent + 1)?;
            }
        }
        write!(self.out, "]")
    }
}
