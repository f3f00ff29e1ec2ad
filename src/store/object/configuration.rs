//! What the settings of every cloud share: variables, endpoints and names.

use url::Url;

use crate::error::{Error, Result};

/// Looks up an environment variable.
pub(in crate::store) type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The first of these variables that is set and not empty.
pub(super) fn variable(environment: Environment<'_>, names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| environment(name).filter(|value| !value.is_empty()))
}

/// Checks a URL that paths are appended to. The message leaves it out, as it may hold a password.
pub(super) fn parse_endpoint(text: &str, what: &str) -> Result<Url> {
    let plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && !url.authority().contains('@')
            && (url.query(), url.fragment()) == (None, None)
            && url.as_str().parse::<http::Uri>().is_ok()
    };
    Url::parse(text).ok().filter(plain).ok_or_else(|| {
        Error::invalid(format_args!(
            "{what} must be an http:// or https:// URL with no user or query"
        ))
    })
}

/// Whether the name of a bucket, region or error can go into a URL or a message as it is.
pub(super) fn is_plain_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.len() <= 255
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}
