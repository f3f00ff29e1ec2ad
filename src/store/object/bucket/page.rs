//! Parses one page of a listing, as S3 and GCS or as Azure spell it.

use percent_encoding::percent_decode_str;
use serde::Deserialize;

use crate::error::{Error, ErrorKind, Result};

/// Keys are as the service has them, which a store's keys need not be.
pub(super) struct Page {
    pub objects: Vec<Listed>,
    /// Each ends in `/`.
    pub prefixes: Vec<String>,
    pub token: Option<String>,
    pub is_truncated: bool,
}

pub(super) struct Listed {
    pub key: String,
    pub size: u64,
    /// It stands for a folder, and holds no data.
    pub is_marker: bool,
}

impl Page {
    pub fn parse(body: &[u8]) -> Result<Page> {
        // The parser's message may quote the reply, and so a secret.
        let reply = quick_xml::de::from_reader(body).map_err(|_| {
            Error::new(ErrorKind::Io, "the reply is not a listing").advise("check the endpoint")
        })?;
        let page = match reply {
            Reply::ListBucketResult(keys) => Page::from(keys),
            Reply::EnumerationResults(blobs) => Page::from(blobs),
        };
        Ok(Page { token: page.token.filter(|token| !token.is_empty()), ..page })
    }
}

#[derive(Deserialize)]
enum Reply {
    ListBucketResult(Keys),
    EnumerationResults(Enumeration),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Keys {
    contents: Vec<Contents>,
    common_prefixes: Vec<CommonPrefix>,
    next_continuation_token: Option<String>,
    is_truncated: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Contents {
    key: String,
    size: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct CommonPrefix {
    prefix: String,
}

impl From<Keys> for Page {
    fn from(keys: Keys) -> Page {
        let listed = |Contents { key, size }| Listed { is_marker: key.ends_with('/'), key, size };
        Page {
            objects: keys.contents.into_iter().map(listed).collect(),
            prefixes: keys.common_prefixes.into_iter().map(|common| common.prefix).collect(),
            token: keys.next_continuation_token,
            is_truncated: is_true(&keys.is_truncated),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Enumeration {
    blobs: Blobs,
    next_marker: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Blobs {
    blob: Vec<Blob>,
    blob_prefix: Vec<BlobPrefix>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct BlobPrefix {
    name: Name,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Blob {
    name: Name,
    properties: Properties,
    #[serde(default)]
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Name {
    #[serde(rename = "$text")]
    text: String,
    /// A name with characters that XML cannot hold is percent-encoded.
    #[serde(rename = "@Encoded", default)]
    encoded: String,
}

#[derive(Deserialize)]
struct Properties {
    #[serde(rename = "Content-Length")]
    size: u64,
    #[serde(rename = "ResourceType", default)]
    resource_type: String,
}

#[derive(Default, Deserialize)]
struct Metadata {
    #[serde(alias = "Hdi_isfolder", alias = "hdi_isFolder", default)]
    hdi_isfolder: String,
}

impl From<Name> for String {
    fn from(name: Name) -> String {
        match is_true(&name.encoded) {
            true => percent_decode_str(&name.text).decode_utf8_lossy().into_owned(),
            false => name.text,
        }
    }
}

impl From<Enumeration> for Page {
    fn from(Enumeration { blobs, next_marker }: Enumeration) -> Page {
        let listed = |Blob { name, properties, metadata }| {
            let key = String::from(name);
            let is_marker = key.ends_with('/')
                || properties.resource_type == "directory"
                || is_true(&metadata.hdi_isfolder);
            Listed { key, size: properties.size, is_marker }
        };
        Page {
            objects: blobs.blob.into_iter().map(listed).collect(),
            prefixes: blobs.blob_prefix.into_iter().map(|prefix| prefix.name.into()).collect(),
            token: next_marker,
            is_truncated: false,
        }
    }
}

fn is_true(text: &str) -> bool {
    text.trim().eq_ignore_ascii_case("true")
}
