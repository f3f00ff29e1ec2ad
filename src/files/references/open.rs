//! Opens a set of references as a single file.

use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};

use super::documents::{self, Contents, is_document};
use super::json;
use super::set::{Keyed, Rows, Set, Table};
use super::targets::Targets;
use super::value::References;
use crate::chunks::{ChunkTable, Reference};
use crate::engine::StoreClient;
use crate::error::{Error, Result};
use crate::files::blob::{Blob, describe, run};
use crate::files::file::File;
use crate::files::format::Format;
use crate::location::Location;
use crate::metadata::{ArrayMetadata, Attributes};
use crate::store::{Get, blocking};

const MAX_JSON_BYTES: u64 = 1 << 30;
/// The most that all documents of a set may take, and one that lies in a target.
const MAX_DOCUMENTS_BYTES: u64 = 256 << 20;
const MAX_TARGET_DOCUMENT_BYTES: u64 = 16 << 20;
/// How many documents are fetched at once.
const AT_ONCE: usize = 16;

/// Opens the set at `key`. `blob` is its JSON, or the metadata in its folder, and `None` means
/// that the folder is a plain Zarr store.
pub(in crate::files) async fn open(
    format: Format,
    blob: Arc<Blob>,
    location: &Location,
    client: &Arc<StoreClient>,
    key: &str,
) -> Result<Option<File>> {
    let limit = if format == Format::JsonReferences { MAX_JSON_BYTES } else { MAX_DOCUMENTS_BYTES };
    if blob.size() > limit {
        let (size, limit) = (blob.size(), limit >> 20);
        let problem = format!("its JSON has {size} bytes, which is past the limit of {limit} MiB");
        return Err(Error::too_large(problem));
    }
    let whole = blob.clone();
    let text = run(blob.blocks(), async move { whole.read_header(0..whole.size()).await }).await?;
    let targets = Targets::new(location, client, key)?;
    let set = Arc::new(Set { url: client.describe(key), id: blob.id(), targets });
    let opening = Opening { set, blob, client: client.clone() };
    if format == Format::ParquetReferences {
        let key = key.to_owned();
        return blocking(move || opening.parquet(&text, &key)).await;
    }
    let all = Arc::new(blocking(move || json::parse(&text)).await?);
    let contents = fetch_documents(&all, &opening.set).await?;
    let rows = move |path: &str, array: &ArrayMetadata| Ok(Keyed::new(all.clone(), path, array));
    blocking(move || opening.file(&contents, rows).map(Some)).await
}

struct Opening {
    set: Arc<Set>,
    blob: Arc<Blob>,
    client: Arc<StoreClient>,
}

impl Opening {
    #[cfg(feature = "parquet")]
    fn parquet(self, text: &[u8], key: &str) -> Result<Option<File>> {
        let Some((record_size, contents)) = documents::parse_parquet_metadata(text)? else {
            return Ok(None);
        };
        let (client, id) = (self.client.clone(), self.set.id);
        let rows = |path: &str, array: &ArrayMetadata| {
            super::records::Records::new(
                &client,
                crate::store::join(key, path),
                id,
                record_size,
                array,
            )
        };
        self.file(&contents, rows).map(Some)
    }

    #[cfg(not(feature = "parquet"))]
    fn parquet(self, text: &[u8], _: &str) -> Result<Option<File>> {
        let refusal = Error::unsupported("references in Parquet need the feature `parquet`");
        documents::parse_parquet_metadata(text)?.map_or(Ok(None), |_| Err(refusal))
    }

    fn file<R: Rows + 'static>(
        self,
        contents: &Contents,
        rows: impl Fn(&str, &ArrayMetadata) -> Result<R>,
    ) -> Result<File> {
        let Opening { set, blob, client } = self;
        let table = |path: &str, array: &ArrayMetadata| {
            let table = Table { set: set.clone(), path: path.to_owned(), rows: rows(path, array)? };
            Ok(Arc::new(table) as Arc<dyn ChunkTable>)
        };
        let (nodes, format) = documents::nodes(contents, &client, &set.url, table)?;
        Ok(File::new(client, blob, nodes, Attributes::new()).describing(set.url.clone(), format))
    }
}

async fn fetch_documents(all: &References, set: &Set) -> Result<Contents> {
    let fetch = |(key, reference): (String, Reference)| async move {
        let content = fetch(reference, &set.targets).await;
        content.map_err(|error| error.at(describe(&set.url, &key))).map(|content| (key, content))
    };
    let documents = all.iter().filter(|(key, _)| is_document(key));
    let documents: Vec<_> = documents.map(|(key, it)| (key.to_string(), it.clone())).collect();
    let mut fetches = stream::iter(documents).map(fetch).buffer_unordered(AT_ONCE).boxed();
    let (mut contents, mut bytes) = (Contents::new(), 0);
    while let Some((key, content)) = fetches.try_next().await? {
        bytes += content.len() as u64;
        if bytes > MAX_DOCUMENTS_BYTES {
            let limit = MAX_DOCUMENTS_BYTES >> 20;
            return Err(Error::too_large(format_args!(
                "its documents are past the limit of {limit} MiB"
            )));
        }
        contents.insert(key, content);
    }
    Ok(contents)
}

async fn fetch(reference: Reference, targets: &Targets) -> Result<Bytes> {
    match reference {
        Reference::Inline(content) => Ok(content),
        Reference::At(target, range) => {
            let target = targets.resolve(&target).await?;
            Ok(target.fetch(range, Get::default(), MAX_TARGET_DOCUMENT_BYTES, None).await?.content)
        }
    }
}
