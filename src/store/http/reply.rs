//! Decides what a host's reply means. Hosts ignore ranges and conditions, so nothing is assumed.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use futures::{StreamExt, stream};
use http::HeaderMap;
use http::header::{CONTENT_ENCODING, CONTENT_RANGE, DATE, ETAG, HeaderName, LAST_MODIFIED};

use super::body;
use crate::error::{Error, ErrorKind, Result};
use crate::remedy;
use crate::store::continuation::is_short;
use crate::store::messages::*;
use crate::store::net;

pub(super) type Response = http::Response<net::Body>;

/// What tells an object's size and version at the least cost.
pub(super) const FIRST_BYTE: ByteRange = ByteRange::Bounded(0..1);

/// nginx makes its ETag of the size and the whole second, so a newer content may yet share it.
const SETTLING: Duration = Duration::from_secs(2);

pub(in crate::store) enum Answer {
    Found(Object),
    Absent,
    /// The reply is of no use, but one for this range will be.
    AskFor(ByteRange),
}

/// Reads the reply to a request for `asked`, which was made to serve `request`. The part that it
/// finds may be short. A [`Version`] among its extensions is one that the store vouches for.
pub(in crate::store) async fn interpret(
    response: Response,
    asked: &ByteRange,
    request: &Get,
) -> Result<Answer> {
    let status = response.status();
    if matches!(status.as_u16(), 200 | 203) {
        return whole(response, request).map(Answer::Found);
    } else if status.as_u16() == 206 {
        return part(response, asked, request);
    }
    let error = net::with_retry_after(net::status_error(status), response.headers());
    discard(response).await;
    match status.as_u16() {
        404 | 410 => Ok(Answer::Absent),
        416 => after_refused_range(asked).map(Answer::AskFor).ok_or(error),
        412 if request.version.is_some() => Err(changed()),
        401 => Err(error.advise(format_args!(
            "give valid credentials, as with {}",
            remedy::option("header.Authorization")
        ))),
        _ => Err(error),
    }
}

/// What to ask for after a 416, which tells neither size nor version.
pub(in crate::store) fn after_refused_range(asked: &ByteRange) -> Option<ByteRange> {
    match asked {
        ByteRange::All => None,
        _ if *asked == FIRST_BYTE => Some(ByteRange::All),
        _ => Some(FIRST_BYTE),
    }
}

pub(super) async fn discard(response: Response) {
    _ = net::short_body(response.into_body()).await;
}

fn whole(response: Response, request: &Get) -> Result<Object> {
    let gzipped = is_gzipped(response.headers())?;
    let size = response.body().len().filter(|_| !gzipped);
    let version = checked_version(&response, size, request)?;
    let body = if gzipped { body::gunzip(content(response)) } else { content(response) };
    Ok(Object { body, range: None, size, version, note: None })
}

fn part(response: Response, asked: &ByteRange, request: &Get) -> Result<Answer> {
    let stated = text(response.headers(), CONTENT_RANGE);
    // The offsets of an encoded reply count encoded bytes, and a part needs the object's size.
    let unusable = is_gzipped(response.headers())? || stated.ends_with("/*");
    if unusable && *asked != ByteRange::All {
        return Ok(Answer::AskFor(ByteRange::All));
    }
    let parsed = parse_content_range(stated).filter(|(held, size)| {
        let range = asked.within(*size);
        *held == range || is_short(held, &range)
    });
    let Some((held, size)) = parsed.filter(|_| !unusable) else {
        let message = format!("the host sent other bytes than were asked for: `{stated}`");
        return Err(Error::new(ErrorKind::Io, message));
    };
    let version = checked_version(&response, Some(size), request)?;
    let range = request.range.within(size);
    // The rest of a short part is asked for by its version, which must tell contents apart.
    let can_continue = || {
        request.version.is_some()
            || version.as_ref().is_some_and(|version| !version.is_weak())
            || age(response.headers()).flatten().is_some_and(|age| age >= SETTLING)
    };
    let is_usable = held == range || (is_short(&held, &range) && can_continue());
    let (body, range) = if is_usable {
        (body::exactly(content(response), held.end - held.start), held)
    } else if range.is_empty() {
        (stream::empty().boxed(), range)
    } else if *asked == ByteRange::All {
        let problem = "the host sends the object only in parts, which cannot be joined safely";
        return Err(Error::new(ErrorKind::Unavailable, problem));
    } else {
        // The host cut or refused a range that the object has, as some refuse all suffixes.
        return Ok(Answer::AskFor(ByteRange::All));
    };
    Ok(Answer::Found(Object { body, range: Some(range), size: Some(size), version, note: None }))
}

fn content(response: Response) -> BoxStream<'static, bytes::Bytes> {
    response.into_body().boxed()
}

/// Reads `bytes FIRST-LAST/SIZE`.
fn parse_content_range(text: &str) -> Option<(Range<u64>, u64)> {
    let (span, size) = text.strip_prefix("bytes ")?.split_once('/')?;
    let (first, last) = span.split_once('-')?;
    let size = size.parse().ok()?;
    // Hosts have several odd spellings for the suffix of an empty object.
    let held = if size == 0 {
        0..0
    } else {
        first.parse().ok()?..last.parse::<u64>().ok()?.checked_add(1)?
    };
    Some((held, size))
}

fn is_gzipped(headers: &HeaderMap) -> Result<bool> {
    let mut gzipped = false;
    for name in text(headers, CONTENT_ENCODING).to_ascii_lowercase().split(',').map(str::trim) {
        match name {
            "gzip" | "x-gzip" if !gzipped => gzipped = true,
            "gzip" | "x-gzip" | "br" | "zstd" | "deflate" | "compress" => {
                let message = format!("the host's content encoding `{name}` is not supported");
                return Err(Error::unsupported(message));
            }
            // Buckets repeat whatever the uploader put there, such as `aws-chunked` or `utf-8`.
            _ => {}
        }
    }
    Ok(gzipped)
}

/// The reply's version, which must be the one that the request named, if it named one.
fn checked_version(
    response: &Response,
    size: Option<u64>,
    request: &Get,
) -> Result<Option<Version>> {
    if let Some(version) = response.extensions().get::<Version>() {
        return request.check(Some(version)).map(|()| Some(version.clone()));
    }
    let headers = response.headers();
    let tag = text(headers, ETAG);
    let modified =
        Some(text(headers, LAST_MODIFIED)).filter(|time| !time.is_empty()).unwrap_or(tag);
    let unsettled = || format!("{}{} ", Version::UNSETTLED, tag.trim_start_matches("W/"));
    let tagged = || match age(headers) {
        Some(age) if age.unwrap_or_default() < SETTLING => Version::new(unsettled() + modified),
        _ => Version::new(tag),
    };
    let weak = || size.map(|size| Version::weak(size, modified));
    let Some(pinned) = &request.version else {
        return Ok((!tag.is_empty() && !tag.starts_with("W/")).then(tagged).or_else(weak));
    };
    let same = match (pinned.is_weak(), weak()) {
        // A host weakens the tag of a reply that it compresses.
        (false, _) => tag.trim_start_matches("W/") == pinned.as_str(),
        _ if pinned.is_unsettled() => pinned.as_str().starts_with(&unsettled()),
        (true, Some(found)) => found == *pinned,
        (true, None) => !modified.is_empty() && pinned.as_str().ends_with(modified),
    };
    if same { Ok(Some(pinned.clone())) } else { Err(changed()) }
}

/// Whether the object may still change unseen by the weak version that the request is pinned to.
pub(super) fn is_settling(response: &Response, request: &Get) -> bool {
    let Some(pinned) = request.version.as_ref().filter(|pinned| pinned.is_weak()) else {
        return false;
    };
    pinned.as_str().ends_with(text(response.headers(), LAST_MODIFIED))
        && age(response.headers()).flatten().is_some_and(|age| age < SETTLING)
}

/// How long ago the object changed, by the host's clock. The inner `None` is a time in the future.
fn age(headers: &HeaderMap) -> Option<Option<Duration>> {
    let time = |name| httpdate::parse_http_date(text(headers, name)).ok();
    let modified = time(LAST_MODIFIED)?;
    Some(time(DATE).unwrap_or_else(SystemTime::now).duration_since(modified).ok())
}

fn text(headers: &HeaderMap, name: HeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or("")
}
