//! `info` for people.

use anyhow::Result;
use console::{Alignment, measure_text_width, pad_str, truncate_str};
use hyperslab::{Array, Node, ZarrFormat};
use indicatif::{HumanBytes, HumanCount};

use super::entry::{Entry, Stored, fill_value, order};
use crate::numbers::{counted, product};
use crate::{escape, output};

/// A longer cell, such as the type of a large record, does not widen its column.
const WIDEST: usize = 64;

pub(super) fn lines(
    name: String,
    top: &Entry,
    nodes: &[Entry],
    ranges: Vec<Vec<String>>,
    pending: Vec<Vec<String>>,
) -> Result<Vec<String>> {
    let mut lines = vec![name];
    match &top.node {
        Node::Array(array) => lines.extend(table(facts(array, top.stored)?)),
        _ => {
            lines.extend(table(tree(nodes)));
            lines.extend(top.node.zarr_format().map(format));
            lines.extend(top.stored.map(|all| {
                format!("{} stored in {}", HumanBytes(all.bytes), counted(all.chunks, "chunk"))
            }));
        }
    }
    for (heading, rows) in [("coordinates", ranges), ("pending appends", pending)] {
        if !rows.is_empty() {
            lines.push(heading.into());
            lines.extend(table(rows));
        }
    }
    let attributes = top.node.attributes();
    let is_dimensions = |name| {
        name == "_ARRAY_DIMENSIONS"
            && matches!(&top.node, Node::Array(array) if array.dimension_names().is_some())
    };
    let shown = attributes.iter().filter(|&(name, _)| !is_dimensions(name));
    let rows =
        table(shown.map(|(name, value)| vec![format!("  {name}"), value.to_string()]).collect());
    if !rows.is_empty() {
        // An attribute may be megabytes long. A pipe gets all of it.
        let most = output::screen().map_or(usize::MAX, |screen| screen.columns.max(20) * 4);
        lines.push("attributes".into());
        lines.extend(rows.iter().map(|row| truncate_str(row, most, "…").into_owned()));
    }
    Ok(lines)
}

fn facts(array: &Array, stored: Option<Stored>) -> Result<Vec<Vec<String>>> {
    let (shape, chunks, shards) = (array.shape(), array.chunks(), array.shards());
    let grid: Vec<u64> =
        shape.iter().zip(&chunks).map(|(len, &chunk)| len.div_ceil(chunk.max(1))).collect();
    let bytes = |shape: &[u64]| {
        let bytes = product(shape).checked_mul(array.data_type().item_size()? as u64)?;
        (bytes < u64::MAX).then_some(HumanBytes(bytes))
    };
    let sized = |shape: &[u64]| {
        bytes(shape).map_or(format!("{shape:?}"), |bytes| format!("{shape:?}, {bytes}"))
    };
    let stored = stored.map(|Stored { bytes, chunks }| {
        format!(
            "{} in {} of {}",
            HumanBytes(bytes),
            HumanCount(chunks),
            counted(product(&grid), "chunk")
        )
    });
    let facts = [
        ("format", array.zarr_format().map(format)),
        ("type", Some(array.data_type().to_string())),
        ("shape", Some(sized(&shape))),
        (
            "dimensions",
            array.dimension_names().filter(|names| !names.is_empty()).map(|names| names.join(", ")),
        ),
        ("chunks", Some(sized(&chunks))),
        ("shards", shards.as_deref().map(sized)),
        ("order", Some(order(array).into())),
        ("codecs", Some(codecs(array, ToString::to_string))),
        ("fill value", Some(fill_value(array)?.map_or("none".into(), |fill| fill.to_string()))),
        ("stored", stored),
    ];
    Ok(facts
        .into_iter()
        .filter_map(|(name, fact)| Some(vec![format!("  {name}"), fact?]))
        .collect())
}

fn format(format: ZarrFormat) -> String {
    format!("Zarr v{}", format.version())
}

fn codecs(array: &Array, spell: impl Fn(&hyperslab::Codec) -> String) -> String {
    let codecs: Vec<String> = array.codecs().iter().map(spell).collect();
    if codecs.is_empty() { "uncompressed".into() } else { codecs.join(", ") }
}

/// A row for each node. They come sorted, with each group before what is in it.
fn tree(nodes: &[Entry]) -> Vec<Vec<String>> {
    // A tensor's name may hold slashes, so only the groups that are listed count as parents.
    let mut parents: Vec<&str> = Vec::new();
    let mut placed = Vec::new();
    for Entry { path, node, .. } in nodes {
        let inside = |parent: &str| path.strip_prefix(parent)?.strip_prefix('/');
        while parents.pop_if(|parent| inside(parent).is_none()).is_some() {}
        placed.push((
            parents.len(),
            parents.last().and_then(|parent| inside(parent)).unwrap_or(path),
        ));
        if let Node::Group(_) = node {
            parents.push(path);
        }
    }
    // Seen from the bottom, a line is drawn at each depth that has had a node since its parent's.
    let (mut rows, mut is_drawn) = (Vec::new(), Vec::new());
    for (entry, (depth, name)) in nodes.iter().zip(placed).rev() {
        is_drawn.resize(depth + 1, false);
        let trunk: String =
            is_drawn[..depth].iter().map(|&drawn| if drawn { "│   " } else { "    " }).collect();
        let branch =
            if std::mem::replace(&mut is_drawn[depth], true) { "├── " } else { "└── " };
        rows.push(match &entry.node {
            Node::Array(array) => row(format!("{trunk}{branch}{name}"), array, entry.stored),
            _ => vec![format!("{trunk}{branch}{name}/")],
        });
    }
    rows.reverse();
    rows
}

fn row(name: String, array: &Array, stored: Option<Stored>) -> Vec<String> {
    let shape = match array.dimension_names() {
        Some(names) => {
            let axes: Vec<_> = names
                .iter()
                .zip(array.shape())
                .map(|(name, len)| format!("{name}: {len}"))
                .collect();
            format!("[{}]", axes.join(", "))
        }
        None => format!("{:?}", array.shape()),
    };
    let shards = array.shards().map(|shards| format!(" in shards {shards:?}")).unwrap_or_default();
    let (chunks, codecs) = (
        format!("chunks {:?}{shards}", array.chunks()),
        codecs(array, |codec| codec.name().into()),
    );
    let stored = stored.map(|stored| HumanBytes(stored.bytes).to_string());
    [name, array.data_type().to_string(), shape, chunks, codecs].into_iter().chain(stored).collect()
}

/// Lines up cells in columns.
fn table(mut rows: Vec<Vec<String>>) -> Vec<String> {
    let mut widths = Vec::new();
    for row in &mut rows {
        widths.resize(widths.len().max(row.len()), 0);
        for (cell, widest) in row.iter_mut().zip(&mut widths) {
            *cell = escape::plain(cell).into_owned();
            let width = measure_text_width(cell);
            if width <= WIDEST {
                *widest = width.max(*widest);
            }
        }
    }
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(cell, &width)| pad_str(cell, width, Alignment::Left, None));
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}
