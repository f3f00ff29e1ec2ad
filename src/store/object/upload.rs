//! Uploads of any size, in bounded memory.

use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{
    GetOptions, MultipartUpload, ObjectStore, ObjectStoreExt, PutMultipartOptions, PutPayload,
    PutPayloadMut,
};

use super::encoding::{NOTE, note_attributes, object_path};
use super::service::{Attempts, Service, call};
use crate::error::{Error, Result};
use crate::store::{BoxStream, Upload};

const MIN_PART: usize = 8 << 20;
const MAX_PART: usize = 2 << 30;
const MAX_PARTS: usize = 10_000;

/// What the parts in flight may hold together, unless one part is larger.
const MEMORY: usize = 48 << 20;

pub(super) async fn upload<S: Service>(service: &S, key: &str, request: Upload<'_>) -> Result<()> {
    let path = &object_path(key)?;
    let mut parts = Parts::new(request);
    let first = parts.next().await?.unwrap_or_default();
    if parts.ended {
        let content = &first;
        let put =
            |client: Arc<dyn ObjectStore>| async move { client.put(path, content.clone()).await };
        return Ok(call(service, Attempts::Many, put).await.map(drop)?);
    }

    let mark = format!("upload {:032x}", fastrand::u128(..));
    let mut options = PutMultipartOptions::default();
    if S::KEEPS_NOTES {
        options.attributes = note_attributes(mark.clone())?;
    }
    let options = &options;
    let begin = |client: Arc<dyn ObjectStore>| async move {
        client.put_multipart_opts(path, options.clone()).await
    };
    let mut unfinished = Unfinished(None);
    let upload = unfinished.0.insert(call(service, Attempts::Many, begin).await?);
    let mut outcome = send_parts(service, upload.as_mut(), first, parts).await;
    if outcome.is_ok()
        && let Err(error) = upload.complete().await
        && !bears(service, path, &mark).await
    {
        outcome = Err(service.explain(&error).into());
    }
    if outcome.is_err() {
        _ = upload.abort().await;
    }
    unfinished.0 = None;
    outcome
}

async fn send_parts(
    service: &impl Service,
    upload: &mut dyn MultipartUpload,
    first: PutPayload,
    parts: Parts<'_>,
) -> Result<()> {
    let at_once = (MEMORY / parts.part_len).max(1);
    let rest = stream::try_unfold(parts, |mut parts| async move {
        Ok(parts.next().await?.map(|part| (part, parts)))
    });
    let sending = stream::iter([Ok(first)]).chain(rest).try_for_each_concurrent(at_once, |part| {
        let sent = upload.put_part(part);
        async move { sent.await.map_err(|error| Error::from(service.explain(&error))) }
    });
    sending.await
}

/// Whether the object is from this upload. If the reply to its completion was lost, the second
/// attempt fails although all is well.
async fn bears(service: &impl Service, path: &Path, mark: &str) -> bool {
    let head = |client: Arc<dyn ObjectStore>| async move {
        client.get_opts(path, GetOptions { head: true, ..GetOptions::default() }).await
    };
    let Ok(reply) = call(service, Attempts::Many, head).await else { return false };
    reply.attributes.get(&NOTE).is_some_and(|note| note.as_ref() == mark)
}

/// Cuts a body into parts of one size, since some services take no others.
struct Parts<'a> {
    body: BoxStream<'a, Bytes>,
    rest: Bytes,
    part_len: usize,
    count: usize,
    ended: bool,
}

impl<'a> Parts<'a> {
    fn new(request: Upload<'a>) -> Parts<'a> {
        // The size may be an estimate, so there is room for twice as much.
        let share = request.size_hint.unwrap_or(0) / (MAX_PARTS as u64 / 2);
        let part_len = share.clamp(MIN_PART as u64, MAX_PART as u64) as usize;
        Parts { body: request.body, rest: Bytes::new(), part_len, count: 0, ended: false }
    }

    async fn next(&mut self) -> Result<Option<PutPayload>> {
        let mut part = PutPayloadMut::new().with_block_size(1 << 20);
        while !self.ended && part.content_length() < self.part_len {
            if self.rest.is_empty() {
                let piece = self.body.try_next().await?;
                self.ended = piece.is_none();
                self.rest = piece.unwrap_or_default();
            }
            let len = self.rest.len().min(self.part_len - part.content_length());
            part.extend_from_slice(&self.rest.split_to(len));
        }
        if part.is_empty() {
            return Ok(None);
        }
        self.count += 1;
        if self.count > MAX_PARTS {
            let message =
                format!("an upload has at most {MAX_PARTS} parts of {} bytes", self.part_len);
            return Err(Error::too_large(message));
        }
        Ok(Some(part.freeze()))
    }
}

/// Aborts an upload whose future is dropped. Its parts would be billed for ever.
struct Unfinished(Option<Box<dyn MultipartUpload>>);

impl Drop for Unfinished {
    fn drop(&mut self) {
        if let Some(mut upload) = self.0.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(async move { upload.abort().await });
        }
    }
}
