//! What the failures of HTTP requests mean.

use std::error::Error as StdError;
use std::time::{Duration, SystemTime};
use std::{io, iter};

use http::header::{DATE, RETRY_AFTER};
use http::{HeaderMap, StatusCode};
use rustls::CertificateError::{Other, UnknownIssuer};

use crate::error::{Error, ErrorKind, Mark, Result};

/// What a status other than success means. A 404 is the caller's to judge.
pub(in crate::store) fn status_error(status: StatusCode) -> Error {
    let kind = match status.as_u16() {
        401 | 403 | 407 => ErrorKind::PermissionDenied,
        409 | 412 => ErrorKind::Conflict,
        507 => ErrorKind::Io,
        408 | 429 | 500..=599 => ErrorKind::Unavailable,
        _ => ErrorKind::Io,
    };
    let error = Error::new(kind, format_args!("HTTP {status}"));
    if status == StatusCode::FORBIDDEN { error.marked(Mark::Forbidden) } else { error }
}

/// The wait that a reply's `Retry-After` asks for. A date is read by the host's own clock.
pub(in crate::store) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok();
    let date = |name| httpdate::parse_http_date(text(name)?).ok();
    let wait = match text(RETRY_AFTER)?.parse::<f64>() {
        Ok(seconds) if seconds > 0.0 => Duration::from_secs_f64(seconds.min(u32::MAX.into())),
        _ => date(RETRY_AFTER)?.duration_since(date(DATE).unwrap_or_else(SystemTime::now)).ok()?,
    };
    Some(wait).filter(|wait| !wait.is_zero())
}

/// Notes on the error of a reply how long that reply asks to wait.
pub(in crate::store) fn with_retry_after(error: Error, headers: &HeaderMap) -> Error {
    match retry_after(headers) {
        Some(wait) => error.with_wait(wait),
        None => error,
    }
}

/// The wait that a failure asks for, if any. One that is longer than `patience` ends the retries.
pub(crate) fn asked_wait(error: &Error, patience: Duration) -> Result<Option<Duration>> {
    match error.wait() {
        Some(wait) if wait > patience => {
            Err(error.clone().marked(Mark::GivenUp).advise(format_args!(
                "the host asks for a wait of {} s, which is past the option `retry_seconds`",
                wait.as_millis().div_ceil(1000)
            )))
        }
        wait => Ok(wait),
    }
}

/// What a request that got no whole reply means.
pub(in crate::store) fn transport_error(error: &(dyn StdError + 'static)) -> Error {
    Error::new(ErrorKind::Unavailable, format_args!("the connection failed: {}", root_cause(error)))
}

/// What a failure to connect means.
pub(in crate::store) fn connect_error(error: &(dyn StdError + 'static)) -> Error {
    let cause = root_cause(error);
    let interrupted = find::<io::Error>(error).is_some_and(|cause| {
        use io::ErrorKind::*;
        matches!(cause.kind(), ConnectionReset | ConnectionAborted | BrokenPipe | UnexpectedEof)
    });
    if interrupted {
        transport_error(error)
    } else if let Some(fault) = find::<rustls::Error>(error) {
        let error = Error::new(ErrorKind::Io, format_args!("cannot set up TLS: {cause}"));
        match fault {
            rustls::Error::InvalidCertificate(UnknownIssuer | Other(_)) => error.advise(
                "to trust it, name its authority's PEM file in SSL_CERT_FILE, or for S3 in \
                 AWS_CA_BUNDLE, which takes a self-signed certificate too",
            ),
            _ => error,
        }
    } else {
        Error::unreachable(format_args!("cannot connect: {cause}"))
    }
}

/// The first error of a type among `error` and its causes.
pub(in crate::store) fn find<'a, T: StdError + 'static>(
    error: &'a (dyn StdError + 'static),
) -> Option<&'a T> {
    causes(error).find_map(|cause| cause.downcast_ref())
}

/// The innermost message, cut before any query or quoted reply, where secrets would be.
pub(in crate::store) fn root_cause(error: &(dyn StdError + 'static)) -> String {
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
