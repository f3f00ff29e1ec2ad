//! Exports an array or a group.

use super::contents::Contents;
use super::entry::Entry;
use super::sink::Destination;
use super::write::write;
use crate::error::{Error, Result};
use crate::files::Format;
use crate::handles::Node;
use crate::location::Location;
use crate::ops::cut::Members;
use crate::ops::inventory;
use crate::ops::progress::Observer;
use crate::store::relative;

/// Whether the destination's extension names a single file. That includes those that can only be
/// read, which [`export`] refuses.
pub(crate) fn is_export(dest: &Location) -> bool {
    format_of(dest).is_some()
}

fn format_of(dest: &Location) -> Option<Format> {
    // The text of a location has no query.
    Format::from_name(dest.to_string().trim_end_matches('/'))
        .filter(|format| !format.is_references())
}

/// Writes an array, or a group with all beneath it, to the file at `dest`.
pub(crate) async fn export(
    node: &Node,
    mut members: Members,
    dest: &Location,
    overwrite: bool,
    memory: u64,
    observer: Observer,
) -> Result<()> {
    let destination = Destination::check(dest, overwrite).await?;
    if !members.windows.is_empty() && format_of(dest) == Some(Format::Zip) {
        let error = Error::invalid("a selection cannot be copied into a zip");
        return Err(error.advise("copy it to a Zarr store, and that into the zip"));
    }
    let zarr_format = node.zarr_format().unwrap_or_default();
    let presence = inventory::presence(node, &members.originals).await?;
    let mut contents = Contents { entries: Vec::new(), groups: Vec::new(), zarr_format };
    for member in members.outlines {
        let path = relative(node.path(), member.path()).unwrap_or_default().to_owned();
        match member {
            Node::Array(array) => {
                let window = members.windows.remove(array.path());
                contents.entries.push(Entry::of_array(path, &array, window, memory));
            }
            Node::Group(group) => contents.groups.push((path, group.attributes())),
        }
    }
    write(contents, destination, Some(&presence), observer).await
}
