//! A file behind `Store::get`: read by range, or downloaded once if its host cannot do that.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::Either;
use tokio::sync::OnceCell;

use super::download::Download;
use super::range::{HEAD_LEN, replaced};
use crate::engine::StoreClient;
use crate::error::{ErrorKind, Result};
use crate::store::{ByteRange, Get, Object, Version};

pub(super) struct Remote {
    client: Arc<StoreClient>,
    key: String,
    pub version: Option<Version>,
    /// The whole file, once the host has answered a request for a part with all of it.
    download: OnceCell<Download>,
}

impl Remote {
    /// Gives the file, its size and its first bytes.
    pub(super) async fn open(
        client: &Arc<StoreClient>,
        key: &str,
    ) -> Result<Option<(Remote, u64, Bytes)>> {
        let request = Get { range: ByteRange::Bounded(0..HEAD_LEN), ..Get::default() };
        let receive = |whole: Object| async move {
            Ok((Download::receive(whole.body, whole.size).await?, whole.version))
        };
        let (size, head, version, download) = match client.get_range(key, request, receive).await? {
            None => return Ok(None),
            Some(Either::Left(part)) => (part.size, part.content, part.version, None),
            Some(Either::Right((download, version))) => {
                let size = download.size();
                (size, download.read(0..size.min(HEAD_LEN)).await?, version, Some(download))
            }
        };
        let download = OnceCell::new_with(download);
        let remote = Remote { client: client.clone(), key: key.to_owned(), version, download };
        Ok(Some((remote, size, head)))
    }

    pub(super) async fn read(&self, range: Range<u64>, size: u64) -> Result<Bytes> {
        if let Some(download) = self.download.get() {
            return download.read(range).await;
        }
        // A host may ignore the condition, and without a version only the size can tell.
        let check = |sent_size: Option<u64>, sent: &Option<Version>| {
            let is_same = sent_size.is_none_or(|sent_size| sent_size == size)
                && (self.version.is_none() || *sent == self.version);
            if is_same { Ok(()) } else { Err(replaced()) }
        };
        let receive = |whole: Object| async move {
            check(whole.size, &whole.version)?;
            self.download.get_or_try_init(|| Download::receive(whole.body, Some(size))).await
        };
        let part = ByteRange::Bounded(range.clone());
        let request = Get { range: part, version: self.version.clone(), ..Get::default() };
        match self.client.get_range(&self.key, request, receive).await {
            Ok(Some(Either::Left(part))) => {
                check(Some(part.size), &part.version).map(|()| part.content)
            }
            Ok(Some(Either::Right(download))) => download.read(range).await,
            Err(error) if error.kind() != ErrorKind::Conflict => Err(error),
            _ => Err(replaced()),
        }
    }
}
