//! What the HTTP and S3 stores share: the client, and the meaning of its failures.

mod client;
mod connection;
mod tls;

use std::error::Error as StdError;
use std::time::Duration;
use std::{io, iter};

use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use http::StatusCode;
use url::{Host, Url};

pub(super) use self::client::{Body, HttpClient};
use crate::error::{Error, ErrorKind, Mark, Result};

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

/// What a status other than success means. A 404 is the caller's to judge.
pub(super) fn status_error(status: StatusCode) -> Error {
    let kind = match status.as_u16() {
        401 | 403 | 407 => ErrorKind::PermissionDenied,
        409 | 412 => ErrorKind::Conflict,
        408 | 429 | 500..=599 => ErrorKind::Unavailable,
        _ => ErrorKind::Io,
    };
    let error = Error::new(kind, format_args!("HTTP {status}"));
    if status == StatusCode::FORBIDDEN { error.marked(Mark::Forbidden) } else { error }
}

/// What a request that got no whole reply means.
pub(super) fn transport_error(error: &(dyn StdError + 'static)) -> Error {
    Error::new(ErrorKind::Unavailable, format_args!("the connection failed: {}", root_cause(error)))
}

/// What a failure to connect means.
pub(super) fn connect_error(error: &(dyn StdError + 'static)) -> Error {
    let cause = root_cause(error);
    let interrupted = find::<io::Error>(error).is_some_and(|cause| {
        use io::ErrorKind::*;
        matches!(cause.kind(), ConnectionReset | ConnectionAborted | BrokenPipe | UnexpectedEof)
    });
    if interrupted {
        transport_error(error)
    } else if find::<rustls::Error>(error).is_some() {
        Error::new(ErrorKind::Io, format_args!("cannot set up TLS: {cause}"))
    } else {
        Error::unreachable(format_args!("cannot connect: {cause}"))
    }
}

/// The first error of a type among `error` and its causes.
pub(super) fn find<'a, T: StdError + 'static>(
    error: &'a (dyn StdError + 'static),
) -> Option<&'a T> {
    causes(error).find_map(|cause| cause.downcast_ref())
}

/// The innermost message, cut before any query or quoted reply, where secrets would be.
pub(super) fn root_cause(error: &(dyn StdError + 'static)) -> String {
    let mut text = causes(error).last().unwrap_or(error).to_string();
    text.truncate(text.find(['?', '<', '{']).unwrap_or(text.len()));
    text.trim_end_matches([':', ' ', '\n']).to_owned()
}

fn causes<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    // The `source` of an `io::Error` skips the error that it wraps.
    iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|inner| inner as _),
        None => error.source(),
    })
}
