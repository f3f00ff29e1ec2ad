//! What the HTTP and object stores share: the client, and the meaning of its failures.

mod client;
mod connection;
mod errors;
mod pool;
mod throttle;
mod tls;

use std::time::Duration;

use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use url::{Host, Url};

pub(super) use self::client::{Body, HttpClient};
pub(crate) use self::errors::asked_wait;
pub(super) use self::errors::*;

/// Replies that are not data are read only this far.
const SHORT_BODY: usize = 64 << 10;
/// In bytes a second.
const SLOWEST_UPLOAD: u64 = 16 << 10;

/// How long an upload of `len` bytes may take before it counts as stalled.
pub(crate) fn time_to_send(len: usize) -> Duration {
    Duration::from_secs(len as u64 / SLOWEST_UPLOAD)
}

/// Whether a URL names this machine, which no proxy can reach for us.
pub(super) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// Reads a reply that should be short. Reading it to the end also keeps its connection usable.
pub(super) async fn short_body<E>(
    mut body: impl Stream<Item = Result<Bytes, E>> + Unpin,
) -> Result<Vec<u8>, E> {
    let mut content = Vec::new();
    while content.len() < SHORT_BODY
        && let Some(piece) = body.try_next().await?
    {
        content.extend_from_slice(&piece);
    }
    Ok(content)
}
