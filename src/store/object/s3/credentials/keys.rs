//! Keys that sign requests, and their expiry.

use std::time::SystemTime;

use chrono::DateTime;
use object_store::aws::AwsCredential;
use serde_json::Value;

use crate::error::{Error, ErrorKind, Result};
use crate::store::object::encoding::is_printable;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Keys {
    id: String,
    secret: String,
    token: Option<String>,
}

impl Keys {
    /// Takes an id, a secret and a session token.
    pub fn new(parts: [Option<&str>; 3]) -> Result<Keys> {
        let [Some(id), Some(secret), token] =
            parts.map(|part| part.filter(|text| !text.is_empty()))
        else {
            return Err(Error::invalid(
                "an access key id and a secret access key are needed together",
            ));
        };
        if !parts.into_iter().flatten().all(is_printable) {
            return Err(Error::invalid(
                "a key or token holds a line break or another unprintable character",
            ));
        }
        Ok(Keys { id: id.into(), secret: secret.into(), token: token.map(Into::into) })
    }
}

impl From<Keys> for AwsCredential {
    fn from(keys: Keys) -> AwsCredential {
        AwsCredential { key_id: keys.id, secret_key: keys.secret, token: keys.token }
    }
}

/// Keys that a service or a program gave.
pub(super) struct Issued {
    pub keys: Keys,
    pub expires: Option<SystemTime>,
}

impl Issued {
    /// Reads the fields that most issuers share. They differ in their name for the session token.
    pub fn from_fields<'a>(field: impl Fn(&str) -> Option<&'a str>, token: &str) -> Result<Issued> {
        let keys = Keys::new(["AccessKeyId", "SecretAccessKey", token].map(&field))?;
        Ok(Issued { keys, expires: field("Expiration").map(parse_time).transpose()? })
    }

    pub fn from_json(document: &Value, token: &str) -> Result<Issued> {
        Issued::from_fields(|name| document[name].as_str(), token)
    }
}

/// The parser's own message may quote a secret.
pub(super) fn parse_json(text: &str) -> Result<Value> {
    let document = serde_json::from_str(text).ok().filter(Value::is_object);
    document.ok_or_else(|| Error::new(ErrorKind::Io, "expected a JSON object"))
}

/// Reads ISO 8601. AWS's own tools have also written `UTC` for the zone, and others leave it out.
pub(super) fn parse_time(text: &str) -> Result<SystemTime> {
    let time = DateTime::parse_from_rfc3339(text)
        .or_else(|_| DateTime::parse_from_str(text, "%Y-%m-%dT%H:%M:%S%.f%z"))
        .or_else(|_| DateTime::parse_from_rfc3339(&format!("{}Z", text.trim_end_matches("UTC"))));
    time.map(Into::into)
        .map_err(|_| Error::new(ErrorKind::Io, "the expiry is not an ISO 8601 time"))
}
