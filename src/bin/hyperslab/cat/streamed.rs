//! The formats that print every value as it arrives.

use std::fmt;
use std::io::Write;

use anyhow::Result;
use hyperslab::DataType;

use super::slabs::for_each_slab;
use crate::slice::Slice;
use crate::value::{self, Json, Value};
use crate::{escape, numbers};

/// A position that walks a shape in C order.
struct Cursor<'a> {
    shape: &'a [u64],
    at: Vec<u64>,
}

/// What lies around a value.
#[derive(Clone, Copy)]
struct Edges {
    /// How many axes start with it.
    opens: usize,
    /// How many axes end with it.
    closes: usize,
    is_last: bool,
}

impl Cursor<'_> {
    fn new(shape: &[u64]) -> Cursor<'_> {
        Cursor { shape, at: vec![0; shape.len()] }
    }

    fn step(&mut self) -> Edges {
        let opens = self.at.iter().rev().take_while(|&&at| at == 0).count();
        for (closes, (at, &len)) in self.at.iter_mut().zip(self.shape).rev().enumerate() {
            *at += 1;
            if *at < len {
                return Edges { opens, closes, is_last: false };
            }
            *at = 0;
        }
        Edges { opens, closes: self.shape.len(), is_last: true }
    }
}

async fn for_each(
    slice: &Slice,
    mut write: impl FnMut(&Value, Edges) -> std::io::Result<()>,
) -> Result<()> {
    let mut cursor = Cursor::new(&slice.shape);
    let mut visit = |value: &Value| Ok(write(value, cursor.step())?);
    for_each_slab(slice, async |slab| value::for_each(slab, |it| slice.values(it), &mut visit))
        .await
}

/// Whether each value gets a line to itself.
fn is_column(slice: &Slice) -> bool {
    slice.shape.len() < 2 || matches!(slice.array().data_type(), DataType::Record(_))
}

/// A row on each line, and an empty line between planes.
pub async fn text(slice: &Slice, out: &mut impl Write) -> Result<()> {
    let is_column = is_column(slice);
    for_each(slice, |value, edges| {
        let after = match edges.closes + usize::from(is_column) {
            0 => " ",
            2.. if !edges.is_last => "\n\n",
            _ => "\n",
        };
        write!(out, "{value}{after}")
    })
    .await
}

pub async fn csv(slice: &Slice, out: &mut impl Write) -> Result<()> {
    let is_column = is_column(slice);
    if let record @ DataType::Record(_) = slice.array().data_type() {
        let mut before = "";
        columns(&record, "", &[], &mut |name| {
            write!(out, "{}{}", std::mem::replace(&mut before, ","), escape::csv(name))
        })?;
        writeln!(out)?;
    }
    for_each(slice, |value, edges| {
        let after = if is_column || edges.closes > 0 { "\n" } else { "," };
        write!(out, "{}{after}", fmt::from_fn(|f| value::csv(value, f)))
    })
    .await
}

/// Visits the names of a record's cells, such as `id`, `at[0]` and `wind.speed`.
pub fn columns(
    data_type: &DataType,
    name: &str,
    shape: &[u64],
    visit: &mut dyn FnMut(&str) -> std::io::Result<()>,
) -> std::io::Result<()> {
    match (data_type, shape) {
        // An empty sub-array is one empty cell.
        _ if shape.contains(&0) => visit(name),
        (_, [len, inner @ ..]) => {
            (0..*len).try_for_each(|i| columns(data_type, &format!("{name}[{i}]"), inner, visit))
        }
        (DataType::Record(fields), []) => fields.iter().try_for_each(|field| {
            let name = format!("{name}{}{}", if name.is_empty() { "" } else { "." }, field.name());
            columns(field.data_type(), &name, field.shape(), visit)
        }),
        _ => visit(name),
    }
}

/// Nested lists, with a row on each line.
pub async fn json(slice: &Slice, out: &mut impl Write) -> Result<()> {
    let mut write = |value: &Value, Edges { opens, closes, is_last }| {
        let after = if is_last {
            "\n"
        } else if closes > 0 {
            ",\n"
        } else {
            ","
        };
        write!(out, "{:[<opens$}{}{:]<closes$}{after}", "", Json(value), "")
    };
    let shape = &slice.shape;
    let Some(empty) = shape.iter().position(|&len| len == 0) else {
        return for_each(slice, write).await;
    };
    let (mut cursor, list) = (Cursor::new(&shape[..empty]), Value::List(Vec::new()));
    Ok((0..numbers::product(&shape[..empty])).try_for_each(|_| write(&list, cursor.step()))?)
}
