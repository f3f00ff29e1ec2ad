//! Writes safetensors, byte for byte as the `safetensors` package does.

use serde_json::Value;

use super::contents::Contents;
use super::entry::{Entry, PRELOAD_COUNT, preloaded};
use super::sink::Sink;
use crate::error::{Error, Result};
use crate::files::safetensors::{METADATA, TYPES, check_header_len};
use crate::metadata::Attributes;
use crate::ops::progress::ProgressTracker;

pub(super) async fn write(
    contents: Contents,
    sink: &mut Sink,
    progress: &ProgressTracker,
) -> Result<()> {
    let Contents { mut entries, groups, .. } = contents;
    // The widest types go first, which keeps every tensor aligned.
    entries.sort_by_cached_key(|entry| (type_index(entry).ok(), entry.path.clone()));
    let root = groups.into_iter().find(|(path, _)| path.is_empty()).unwrap_or_default();
    sink.send(header(&entries, &root.1)?.into()).await?;
    for batch in entries.chunks(PRELOAD_COUNT) {
        for entry in preloaded(batch).await? {
            entry.send(sink, progress).await?;
        }
    }
    Ok(())
}

/// The index of the entry's type in [`TYPES`].
fn type_index(entry: &Entry) -> Result<usize> {
    TYPES.iter().position(|(_, data_type)| *data_type == entry.data_type).ok_or_else(|| {
        let problem = format!("safetensors has no type for {}; write npz or zip", entry.data_type);
        entry.error_at_key(Error::unsupported(problem))
    })
}

fn header(entries: &[Entry], attributes: &Attributes) -> Result<Vec<u8>> {
    let member = |name: &str, value: &str| format!("{}:{value}", Value::from(name));
    let mut members = Vec::new();
    if !attributes.is_empty() {
        let texts = attributes.iter().map(|(name, value)| {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            member(name, &Value::from(text).to_string())
        });
        members.push(member(METADATA, &format!("{{{}}}", texts.collect::<Vec<_>>().join(","))));
    }
    let mut start = 0_u64;
    for entry in entries {
        if entry.path == METADATA {
            return Err(Error::invalid(format_args!("safetensors reserves the name {METADATA}")));
        }
        let (dtype, shape) = (TYPES[type_index(entry)?].0, Value::from(&entry.shape[..]));
        let end = start.checked_add(entry.len()?);
        let end =
            end.ok_or_else(|| Error::too_large("the size of the tensors overflows 64 bits"))?;
        let tensor =
            format!(r#"{{"dtype":"{dtype}","shape":{shape},"data_offsets":[{start},{end}]}}"#);
        members.push(member(&entry.path, &tensor));
        start = end;
    }
    let mut text = format!("{{{}}}", members.join(",")).into_bytes();
    text.resize(text.len().next_multiple_of(8), b' ');
    check_header_len(text.len() as u64)?;
    Ok([&(text.len() as u64).to_le_bytes()[..], &text].concat())
}
