//! The options for server-side encryption and for checksums on puts.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::{HeaderMap, HeaderName};
use md5::{Digest, Md5};
use object_store::aws::AmazonS3Builder;

use crate::error::{Error, Result};
use crate::store::StoreOptions;
use crate::store::object::encoding::is_printable;
use crate::store::token::secret_header;

pub(super) fn configure(
    mut builder: AmazonS3Builder,
    options: &StoreOptions,
) -> Result<AmazonS3Builder> {
    if let Some(name) = &options.checksum_algorithm {
        builder = builder.with_checksum_algorithm(name.parse().map_err(|()| {
            Error::invalid(format_args!(
                "the option `checksum_algorithm` is `crc64nvme` or `sha256`, not `{name}`"
            ))
        })?);
    }
    for (name, value) in encryption(options)? {
        let key = name.parse().map_err(Error::invalid)?;
        builder = builder.with_config(key, value);
    }
    Ok(builder)
}

/// The headers with which a read proves the customer's key, if there is one.
pub(super) fn key_headers(options: &StoreOptions) -> Result<HeaderMap> {
    let Some(key) = &options.sse_customer_key else { return Ok(HeaderMap::new()) };
    let digest = Md5::digest(BASE64_STANDARD.decode(key).unwrap_or_default());
    let headers = [
        ("x-amz-server-side-encryption-customer-algorithm", "AES256"),
        ("x-amz-server-side-encryption-customer-key", key),
        ("x-amz-server-side-encryption-customer-key-md5", &BASE64_STANDARD.encode(digest)),
    ];
    let header = |(name, value)| Ok((HeaderName::from_static(name), secret_header(value, name)?));
    headers.into_iter().map(header).collect()
}

/// The settings of encryption, by `object_store`'s names.
fn encryption(options: &StoreOptions) -> Result<Vec<(&'static str, &str)>> {
    const KIND: &str = "server_side_encryption";
    let refuse = |message| Err(Error::invalid(message));
    let given =
        [&options.server_side_encryption, &options.sse_kms_key_id, &options.sse_customer_key];
    match given.map(Option::as_deref) {
        [None, None, None] => Ok(Vec::new()),
        [Some(kind @ ("AES256" | "aws:kms" | "aws:kms:dsse")), None, None] => {
            Ok(vec![(KIND, kind)])
        }
        [Some(_), None, None] => {
            refuse("the option `server_side_encryption` is `AES256`, `aws:kms` or `aws:kms:dsse`")
        }
        [kind @ (None | Some("aws:kms" | "aws:kms:dsse")), Some(id), None] if is_printable(id) => {
            Ok(vec![(KIND, kind.unwrap_or("aws:kms")), ("sse_kms_key_id", id)])
        }
        [_, Some(_), None] => refuse(
            "the option `sse_kms_key_id` is a key's id, alias or ARN, and goes with the \
             `server_side_encryption` of `aws:kms` or `aws:kms:dsse`",
        ),
        [None, None, Some(key)] if BASE64_STANDARD.decode(key).is_ok_and(|key| key.len() == 32) => {
            Ok(vec![(KIND, "sse-c"), ("sse_customer_key_base64", key)])
        }
        [_, _, Some(_)] => refuse(
            "the option `sse_customer_key` is 32 bytes in base64, and goes with neither \
             `server_side_encryption` nor `sse_kms_key_id`",
        ),
    }
}
