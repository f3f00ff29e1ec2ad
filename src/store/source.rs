//! Turns a path or URL into a store and a key.

use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;

use url::Url;

use super::http::HttpStore;
use super::key::split_sas_token;
use super::local::LocalStore;
use super::{Store, StoreOptions, object};
use crate::error::{Error, Result};

const GCS: [&str; 2] = ["gs", "gcs"];
const AZURE: [&str; 4] = ["az", "azure", "abfs", "abfss"];

/// The store that `source` names, and its key there, with no trailing slash. No request is made.
///
/// The store is rooted as high as it can be, so that the key's parents can be reached.
pub(crate) fn resolve(source: &OsStr, options: &StoreOptions) -> Result<(Arc<dyn Store>, String)> {
    if source.is_empty() {
        return Err(Error::invalid("the location is empty; give a path or a URL"));
    }
    pick(source, options).map_err(|error| error.at(redact(source)))
}

fn pick(source: &OsStr, options: &StoreOptions) -> Result<(Arc<dyn Store>, String)> {
    let text = source.to_string_lossy();
    let Some((scheme, rest)) = split_scheme(&text) else {
        if mangled_url(&text).is_some() {
            return Err(Error::invalid("this looks like a URL with a stray space or a lost slash"));
        }
        return LocalStore::at(Path::new(source), options).map(shared);
    };
    if source.to_str().is_none() {
        return Err(Error::invalid("the URL is not valid UTF-8"));
    }
    let environment = &|name: &str| std::env::var(name).ok();
    match scheme.to_ascii_lowercase().as_str() {
        "http" | "https" => HttpStore::at(parse_url(&text)?, options).map(shared),
        "s3" => object::s3::at(rest, options, environment).map(shared),
        #[cfg(feature = "gcs")]
        known if GCS.contains(&known) => object::gcs::at(rest, options, environment).map(shared),
        #[cfg(feature = "azure")]
        known if AZURE.contains(&known) => {
            object::azure::at(rest, options, environment).map(shared)
        }
        known if GCS.contains(&known) => Err(lacks_feature(known, "gcs")),
        known if AZURE.contains(&known) => Err(lacks_feature(known, "azure")),
        "file" => {
            let url = parse_url(&text)?;
            if url.query().is_some() || url.fragment().is_some() {
                return Err(Error::invalid("in a file URL, write `?` as %3F and `#` as %23"));
            }
            let path = url.to_file_path().map_err(|()| {
                Error::invalid("a file URL has no host and an absolute path: file:///data/a.zarr")
            })?;
            LocalStore::at(&path, options).map(shared)
        }
        _ => Err(Error::unsupported(format_args!(
            "the scheme `{scheme}` is not supported; use a path, or a file, s3, gs, az, http or https URL"
        ))),
    }
}

fn lacks_feature(scheme: &str, feature: &str) -> Error {
    Error::unsupported(format_args!("this build cannot open `{scheme}` URLs"))
        .advise(format_args!("turn on hyperslab's Cargo feature `{feature}`"))
}

fn is_among(scheme: &str, known: &[&str]) -> bool {
    known.iter().any(|known| scheme.eq_ignore_ascii_case(known))
}

fn shared((store, key): (impl Store, String)) -> (Arc<dyn Store>, String) {
    (Arc::new(store), key)
}

fn parse_url(text: &str) -> Result<Url> {
    Url::parse(text).map_err(|cause| Error::invalid(format_args!("invalid URL: {cause}")))
}

/// Splits a URL at `://`. A single letter before it is a drive, and `::` chains fsspec's schemes.
pub(crate) fn split_scheme(text: &str) -> Option<(&str, &str)> {
    text.split_once("://").filter(|(scheme, _)| {
        scheme.len() > 1 && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.:".contains(c))
    })
}

/// The URL that was likely meant, after pasting added a space or joining paths took a slash.
fn mangled_url(text: &str) -> Option<String> {
    let (scheme, rest) = text.trim_start().split_once(":/")?;
    let is_known =
        [&["http", "https", "s3"][..], &GCS, &AZURE].iter().any(|known| is_among(scheme, known));
    is_known.then(|| format!("{scheme}://{}", rest.trim_start_matches('/')))
}

/// A source as it may be shown: a URL loses its user, password and query, even if it is malformed.
pub(crate) fn redact(source: &OsStr) -> String {
    let text = source.to_string_lossy();
    let Some((scheme, rest)) = split_scheme(&text) else {
        return mangled_url(&text).map_or_else(|| text.to_string(), |url| redact(url.as_ref()));
    };
    let authority = rest.split('/').next().unwrap_or(rest);
    // A bucket may be `tenant:bucket`, and a container `container@account`.
    let has_user = authority.contains('@') || (authority.contains(':') && rest.contains('@'));
    if (is_among(scheme, &["s3"]) || is_among(scheme, &GCS)) && !has_user {
        return text.into_owned();
    } else if is_among(scheme, &AZURE) && !authority.contains(':') {
        return format!("{scheme}://{}", split_sas_token(rest).0);
    }
    let before_query = rest.split(['?', '#']).next().unwrap_or(rest);
    let user_end = match Url::parse(&text) {
        Ok(_) => before_query.split('/').next().and_then(|authority| authority.rfind('@')),
        // An unescaped `/`, `?` or `#` in a password is a likely reason.
        Err(_) => rest.rfind('@'),
    };
    let shown = before_query.get(user_end.map_or(0, |at| at + 1)..).unwrap_or("…");
    format!("{scheme}://{shown}")
}
