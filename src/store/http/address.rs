//! Maps keys to URLs.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use url::{Position, Url};

use crate::store::{beneath, check_key};

const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

pub(super) struct Address {
    /// The caller's URL up to its path, without its user.
    origin: String,
    /// With its `?`, or empty. It is a secret.
    query: String,
    /// The path of the empty key.
    root: String,
    /// The key that the caller named.
    pub home: String,
    /// That key's path in the caller's own spelling, which a signature may cover.
    home_path: String,
}

impl Address {
    pub fn new(url: Url) -> Address {
        let url = bare(url);
        let home_path = url.path().trim_end_matches('/').to_owned();
        // The root takes in every segment that a key cannot spell, such as `refs%2Fmain`.
        let (mut root, mut names) = (home_path.as_str(), Vec::new());
        while let Some((above, segment)) = root.rsplit_once('/')
            && let Ok(name) = percent_decode_str(segment).decode_utf8()
            && !name.is_empty()
            && !name.contains('/')
            && check_key(&name).is_ok()
        {
            names.push(name);
            root = above;
        }
        names.reverse();
        let (origin, query) = (&url[..Position::BeforePath], &url[Position::AfterPath..]);
        let (origin, query, root) = (origin.to_owned(), query.to_owned(), root.to_owned());
        Address { origin, query, root, home: names.join("/"), home_path }
    }

    pub fn url(&self, key: &str) -> String {
        self.describe(key) + &self.query
    }

    pub fn describe(&self, key: &str) -> String {
        let (base, rest) = match beneath(&self.home, key) {
            Some(rest) => (&self.home_path, rest),
            None if key == self.home => (&self.home_path, ""),
            None => (&self.root, key),
        };
        let len = self.origin.len() + base.len() + 1 + rest.len() + self.query.len();
        let mut url = String::with_capacity(len);
        url.extend([self.origin.as_str(), base]);
        if base.is_empty() || !rest.is_empty() {
            url.push('/');
        }
        url.extend(utf8_percent_encode(rest, ESCAPED));
        url
    }
}

/// Drops the parts of a URL that are not sent as a part of it.
pub(super) fn bare(mut url: Url) -> Url {
    // These fail only for a URL with no host, which has no user either.
    _ = url.set_username("");
    _ = url.set_password(None);
    url.set_fragment(None);
    url
}
