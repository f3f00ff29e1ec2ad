//! Writes a file in the format that its name asks for.

use bytes::Bytes;
use futures::{StreamExt, stream};

use super::archive::{self, Archive};
use super::contents::Contents;
use super::entry::{Entry, PRELOAD_COUNT, Values, preloaded};
use super::sink::{Destination, Sink};
use super::{safetensors, zarr};
use crate::catalog::Presence;
use crate::error::{Error, Result};
use crate::files::Format;
use crate::ops::progress::{Observer, ProgressTracker};
use crate::store::split;

/// The name of a lone array that has none, as NumPy gives it.
const DEFAULT_NAME: &str = "arr_0";

/// The file appears only if the `source` is still there when all has been read.
pub(super) async fn write(
    mut contents: Contents,
    destination: Destination,
    source: Option<&Presence<'_>>,
    observer: Observer,
) -> Result<()> {
    let sizes = contents.entries.iter().map(Entry::value_bytes);
    let (progress, format) = (&ProgressTracker::start(observer, sizes), destination.format);
    if let [lone] = &mut contents.entries[..]
        && lone.path.is_empty()
        && format != Format::Zip
    {
        lone.path = name_of(lone);
        contents.groups.push((String::new(), lone.attributes.clone()));
    }
    let produce = |mut sink: Sink| async move {
        match format {
            Format::Npy => write_npy(&contents.entries, &mut sink, progress).await?,
            Format::Npz => write_npz(&contents.entries, &mut sink, progress).await?,
            Format::Safetensors => safetensors::write(contents, &mut sink, progress).await?,
            _ => zarr::write(contents, &mut sink, progress).await?,
        }
        if let Some(source) = source {
            source.check().await?;
        }
        Ok(sink)
    };
    destination.store(produce, progress.total).await
}

/// What a lone array is called in a file of named ones: `t2m`, or `volume` for `volume.zarr`.
fn name_of(entry: &Entry) -> String {
    let Values::Array(array) = &entry.values else { return DEFAULT_NAME.to_owned() };
    let name = split(&array.folder).1;
    let name = name.strip_suffix(".zarr").unwrap_or(name);
    if name.is_empty() { DEFAULT_NAME } else { name }.to_owned()
}

async fn write_npy(entries: &[Entry], sink: &mut Sink, progress: &ProgressTracker) -> Result<()> {
    let [entry] = entries else {
        return Err(Error::invalid(format_args!(
            "an npy file holds one array, not {}; name one of them, or write npz or safetensors",
            entries.len()
        )));
    };
    sink.send(entry.npy_header()?.into()).await?;
    entry.send(sink, progress).await
}

async fn write_npz(entries: &[Entry], sink: &mut Sink, progress: &ProgressTracker) -> Result<()> {
    let name = |entry: &Entry| format!("{}.npy", entry.path);
    for entry in entries {
        entry.npy_header()?;
        archive::check_name(&name(entry))?;
    }
    // The file is begun, so that its folder is there for temporary files.
    sink.send(Bytes::new()).await?;
    let folder = sink.folder();
    let mut archive = Archive::new(sink);
    for batch in entries.chunks(PRELOAD_COUNT) {
        for entry in preloaded(batch).await? {
            let (name, header) = (name(&entry), Bytes::from(entry.npy_header()?));
            if let Values::Slab(slab) = &entry.values {
                archive.add(&name, &[header, slab.clone().into_bytes()]).await?;
                progress.add(entry.len()?);
                continue;
            }
            let len = entry.len()?.saturating_add(header.len() as u64);
            let values = entry.reader(folder.as_deref(), progress).await?.into_stream();
            archive
                .add_stream(&name, len, stream::iter([Ok(header)]).chain(values).boxed())
                .await?;
        }
    }
    archive.finish().await
}
