//! Where a target or a prefix points, in a form that can be compared. Nothing here does I/O.

use std::path::Path;

use percent_encoding::percent_decode_str;
use url::{Position, Url};

use crate::error::{Error, Result};
use crate::store::split_scheme;

/// An absolute path or URL.
#[derive(Debug, PartialEq)]
pub(super) struct Address {
    /// The scheme with the host or bucket, as in `s3://bucket`. It is empty for a local file.
    pub origin: String,
    /// The path from there. Those of an HTTP URL are decoded, and so may hold slashes.
    pub segments: Vec<String>,
    /// The URL, if the origin and the segments do not say all of it.
    pub exact: Option<String>,
}

impl Address {
    /// `None` for a relative path.
    pub fn parse(text: &str) -> Result<Option<Address>> {
        let Some((scheme, rest)) = split_scheme(text) else {
            let is_absolute = text.starts_with('/') || Path::new(text).is_absolute();
            return is_absolute.then(|| Address::literal(String::new(), text)).transpose();
        };
        match scheme.to_ascii_lowercase().as_str() {
            "http" | "https" => Address::of_web(text),
            // fsspec puts `file://` before a path, and escapes nothing.
            "file" => {
                Address::literal(String::new(), rest.strip_prefix("localhost/").unwrap_or(rest))
            }
            scheme => {
                let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
                Address::literal(format!("{scheme}://{bucket}"), key)
            }
        }
        .map(Some)
    }

    fn literal(origin: String, path: &str) -> Result<Address> {
        Ok(Address { origin, segments: segments(path)?, exact: None })
    }

    fn of_web(text: &str) -> Result<Address> {
        let url = Url::parse(text).map_err(|cause| Error::corrupt(cause).context("invalid URL"))?;
        let spelled = url.path().trim_matches('/').split('/').filter(|_| url.path() != "/");
        let segments: Vec<String> =
            spelled.map(|name| percent_decode_str(name).decode_utf8_lossy().into()).collect();
        if segments.iter().any(|name| climbs(name)) {
            return Err(outside());
        }
        let is_odd = |name: &String| name.is_empty() || name.contains(['/', '\0', '\u{fffd}']);
        let is_plain = !segments.iter().any(is_odd)
            && url.query().is_none()
            && url[Position::BeforeUsername..Position::BeforeHost].is_empty();
        let origin = url.origin().ascii_serialization();
        Ok(Address { origin, segments, exact: (!is_plain).then(|| url.into()) })
    }

    pub fn is_local(&self) -> bool {
        self.origin.is_empty()
    }

    pub fn lies_under(&self, prefix: &Address) -> bool {
        self.origin == prefix.origin && self.segments.starts_with(&prefix.segments)
    }

    /// The path or URL of its first `count` segments. It holds no secret.
    pub fn prefix(&self, count: usize) -> String {
        let root = if cfg!(windows) && self.is_local() { "" } else { "/" };
        format!("{}{root}{}", self.origin, self.segments[..count].join("/"))
    }
}

/// The segments of a literal path, with `.` and `..` resolved. It fails if the path leaves its root.
pub(super) fn segments(path: &str) -> Result<Vec<String>> {
    let mut segments = Vec::new();
    for name in path.split(|c| c == '/' || (cfg!(windows) && c == '\\')) {
        match name {
            "" | "." => {}
            ".." => _ = segments.pop().ok_or_else(outside)?,
            _ if climbs(name) => return Err(outside()),
            _ => segments.push(name.to_owned()),
        }
    }
    Ok(segments)
}

/// Whether a server might take a segment for a way up, once it has decoded or cut it.
fn climbs(name: &str) -> bool {
    name.split(['/', '\\']).any(|part| part == ".." || part.starts_with("..;"))
}

pub(super) fn outside() -> Error {
    Error::corrupt("it leads outside its folder")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lies_under(target: &str, prefix: &str) -> bool {
        let parse = |text| Address::parse(text).ok().flatten();
        parse(target).is_some_and(|target| target.lies_under(&parse(prefix).unwrap()))
    }

    #[test]
    fn a_prefix_covers_whole_segments_of_one_origin() {
        for (target, prefix) in [
            ("https://example.org/a/b.nc", "https://example.org"),
            ("HTTPS://EXAMPLE.org:443/a/b.nc?key=1", "https://example.org/a/"),
            ("https://example.org/a%20b/c/../d.nc", "https://example.org/a b"),
            ("s3://bucket/a/b.nc", "s3://bucket/a/b.nc"),
            ("file:///data/a%20/b.nc", "/data/a%20"),
            ("/data/x/../b.nc", "file:///data/"),
        ] {
            assert!(lies_under(target, prefix), "{target}");
        }
        for target in [
            "https://example.org.invalid/a/b",
            "https://example.org@other.invalid/a/b",
            "https://other.invalid\\@example.org/a/b",
            "https://example.org:8443/a/b",
            "http://example.org/a/b",
            "https://example.org/ab/c",
            "https://example.org/a/../b",
            "https://example.org/a/%2e%2e/b",
            "https://example.org/a/..%2fb",
            "https://example.org/a/..%5cb",
            "https://example.org/a/..;/b",
            "simplecache::https://example.org/a/b",
        ] {
            assert!(!lies_under(target, "https://example.org/a"), "{target}");
        }
        for target in ["s3://bucket2/a/b", "s3://bucket/a/../b", "s3://bucket/a/../../bucket/a/b"] {
            assert!(!lies_under(target, "s3://bucket/a"), "{target}");
        }
        for target in ["/data2/b", "/data/../etc/b", "file:///data/../b", "s3://data/b"] {
            assert!(!lies_under(target, "/data"), "{target}");
        }
    }
}
