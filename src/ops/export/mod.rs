//! Writes slabs, arrays and groups as single files: npy, npz, safetensors and zipped Zarr.
//!
//! Whatever can be refused is refused before the first byte is written. The rest streams through
//! one upload, so a file appears whole or not at all.

mod archive;
mod bundle;
mod entry;
mod safetensors;
mod sink;
mod zarr;

#[cfg(test)]
mod tests;

use self::archive::Archive;
pub use self::bundle::Bundle;
use self::entry::{Entry, Values, preloaded};
use self::sink::{Destination, Sink};
use crate::error::{Error, Result};
use crate::files::Format;
use crate::handles::{Array, Node};
use crate::location::Location;
use crate::metadata::Attributes;
use crate::ops::inventory;
use crate::ops::progress::{Observer, ProgressTracker};
use crate::store::{relative, split};

/// The name of a lone array that has none, as NumPy gives it.
const DEFAULT_NAME: &str = "arr_0";

/// How many small arrays are read at once.
const PRELOAD_COUNT: usize = 16;

/// What goes into a file.
struct Contents {
    /// A lone array has the empty path.
    entries: Vec<Entry>,
    /// The root, unless it is an array, and the groups beneath it.
    groups: Vec<(String, Attributes)>,
}

/// Whether the destination's extension names a single file. That includes those that can only be
/// read, which [`export`] refuses.
pub(crate) fn is_export(dest: &Location) -> bool {
    // The text of a location has no query.
    Format::from_name(dest.to_string().trim_end_matches('/')).is_some()
}

/// Writes an array, or a group with all beneath it, to the file at `dest`.
pub(crate) async fn export(
    node: &Node,
    dest: &Location,
    overwrite: bool,
    observer: Observer,
) -> Result<()> {
    let destination = Destination::check(dest, overwrite).await?;
    let mut contents = Contents { entries: Vec::new(), groups: Vec::new() };
    for member in inventory::nodes(node).await? {
        let path = relative(node.path(), member.path()).unwrap_or_default().to_owned();
        match member {
            Node::Array(array) => contents.entries.push(Entry::of_array(path, array)),
            Node::Group(group) => contents.groups.push((path, group.attributes())),
        }
    }
    write(contents, destination, observer).await
}

async fn write(mut contents: Contents, destination: Destination, observer: Observer) -> Result<()> {
    let progress =
        &ProgressTracker::start(observer, contents.entries.iter().map(Entry::value_bytes));
    let (sink, body) = Sink::new();
    let format = destination.format;
    if let [lone] = &mut contents.entries[..]
        && lone.path.is_empty()
        && format != Format::Zip
    {
        lone.path = match &lone.values {
            Values::Array(array) => name_of(array),
            Values::Slab(_) => DEFAULT_NAME.to_owned(),
        };
        contents.groups.push((String::new(), lone.attributes()));
    }
    let produce = async {
        match format {
            Format::Npy => write_npy(&contents.entries, sink, progress).await,
            Format::Npz => write_npz(&contents.entries, sink, progress).await,
            Format::Safetensors => safetensors::write(contents, sink, progress).await,
            _ => zarr::write(contents, sink, progress).await,
        }
    };
    destination.upload(produce, body, progress.total).await
}

/// What a lone array is called in a file of named ones: `t2m`, or `volume` for `volume.zarr`.
fn name_of(array: &Array) -> String {
    let chunks = array.current();
    let name = split(&chunks.folder).1;
    let name = name.strip_suffix(".zarr").unwrap_or(name);
    if name.is_empty() { DEFAULT_NAME } else { name }.to_owned()
}

async fn write_npy(entries: &[Entry], mut sink: Sink, progress: &ProgressTracker) -> Result<()> {
    let [entry] = entries else {
        return Err(Error::invalid(format_args!(
            "an npy file holds one array, not {}; name one of them, or write npz or safetensors",
            entries.len()
        )));
    };
    sink.send(entry.npy_header()?.into()).await;
    entry.send(&mut sink, progress).await?;
    sink.close().await;
    Ok(())
}

async fn write_npz(entries: &[Entry], sink: Sink, progress: &ProgressTracker) -> Result<()> {
    let name = |entry: &Entry| format!("{}.npy", entry.path);
    for entry in entries {
        entry.npy_header()?;
        archive::check_name(&name(entry))?;
    }
    let mut archive = Archive::new(sink);
    for batch in entries.chunks(PRELOAD_COUNT) {
        for entry in preloaded(batch).await? {
            let mut member = archive.start(&name(&entry))?;
            member.write(&entry.npy_header()?).await?;
            let mut reader = entry.reader()?;
            while let Some(bytes) = reader.next(u64::MAX, progress).await? {
                member.write(&bytes).await?;
            }
            member.finish()?;
        }
    }
    archive.finish().await
}
