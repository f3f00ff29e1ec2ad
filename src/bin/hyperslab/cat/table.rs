//! `--format table`: a line for each value, after its labels.

use std::fmt;
use std::io::Write;

use anyhow::Result;
use hyperslab::{LabeledSlab, Slab};

use super::slabs::for_each_slab;
use super::streamed::columns;
use crate::escape;
use crate::slice::Slice;
use crate::value::{self, Value};

pub async fn write(slice: &Slice, out: &mut impl Write) -> Result<()> {
    let name = |(axis, name): (usize, &String)| match name.is_empty() {
        true => format!("dim_{axis}"),
        false => escape::csv(name),
    };
    let mut header: Vec<String> =
        slice.variable.dimension_names().iter().enumerate().map(name).collect();
    let name = Some(slice.variable.name()).filter(|name| !name.is_empty()).unwrap_or("value");
    columns(&slice.data_type()?, name, &[], &mut |name| {
        header.push(escape::csv(name));
        Ok(())
    })?;
    writeln!(out, "{}", header.join(","))?;

    let mut at = vec![0; slice.shape.len()];
    for_each_slab(slice, async |slab: Slab| {
        // Labels come with each slab, since an axis may be longer than memory.
        let origin = at.clone();
        let ranges: Vec<_> =
            origin.iter().zip(slab.shape()).map(|(&at, len)| at..at + len).collect();
        let labels = slice.variable.labels(slice.selection.clone().then(ranges)).await?;
        let cells = labels.iter().map(cells).collect::<Result<Vec<_>>>()?;
        value::for_each(
            slab,
            |batch| slice.values(batch),
            |value| {
                let mut rows = at.iter().zip(&origin).map(|(at, origin)| (at - origin) as usize);
                for (labels, cells) in labels.iter().zip(&cells) {
                    let row = labels.values().shape().first().and_then(|_| rows.next());
                    write!(out, "{},", cells[row.unwrap_or(0)])?;
                }
                for (at, len) in at.iter_mut().zip(&slice.shape).rev() {
                    *at = (*at + 1) % len;
                    if *at > 0 {
                        break;
                    }
                }
                Ok(writeln!(out, "{}", fmt::from_fn(|f| value::csv(value, f)))?)
            },
        )
    })
    .await
}

fn cells(labels: &LabeledSlab) -> Result<Vec<String>> {
    let cell = |value: &Value| fmt::from_fn(|f| value::csv(value, f)).to_string();
    Ok(value::physical(labels.values(), labels.calendar(), || labels.dates())?
        .iter()
        .map(cell)
        .collect())
}
