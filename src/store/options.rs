//! The options of the built-in stores.

use std::fmt;

use http::{HeaderMap, HeaderName};

use super::token::{TokenSource, secret_header};
use crate::error::{Error, Result};

/// Settings for whichever store a location turns out to name. Each store ignores the others'.
#[derive(Clone, Default)]
#[cfg_attr(not(all(feature = "azure", feature = "gcs")), allow(dead_code))]
pub(crate) struct StoreOptions {
    pub tokens: Option<TokenSource>,
    /// How long a store goes on with the retries that the engine cannot make for it.
    pub(crate) retry: Option<std::time::Duration>,
    /// How long local disk waits for a lock.
    pub(crate) timeout: Option<std::time::Duration>,
    pub(super) headers: HeaderMap,
    pub(super) skip_fsync: bool,
    pub(super) anonymous: bool,
    pub(super) sign_payload: bool,
    pub(super) requester_pays: bool,
    pub(super) virtual_hosted: bool,
    pub(super) endpoint: Option<String>,
    pub(super) region: Option<String>,
    pub(super) profile: Option<String>,
    pub(super) access_key_id: Option<String>,
    pub(super) secret_access_key: Option<String>,
    pub(super) session_token: Option<String>,
    pub(super) checksum_algorithm: Option<String>,
    pub(super) server_side_encryption: Option<String>,
    pub(super) sse_customer_key: Option<String>,
    pub(super) sse_kms_key_id: Option<String>,
    pub(super) account_key: Option<String>,
    pub(super) account_name: Option<String>,
    pub(super) bearer_token: Option<String>,
    pub(super) connection_string: Option<String>,
    pub(super) credentials_file: Option<String>,
    pub(super) sas_token: Option<String>,
    pub(super) user_project: Option<String>,
}

impl StoreOptions {
    pub(crate) const NAMES: &[&str] = &[
        "access_key_id",
        "account_key",
        "account_name",
        "anonymous",
        "bearer_token",
        "checksum_algorithm",
        "connection_string",
        "credentials_file",
        "endpoint",
        "fsync",
        "header.NAME",
        "profile",
        "region",
        "requester_pays",
        "sas_token",
        "secret_access_key",
        "server_side_encryption",
        "session_token",
        "sign_payload",
        "sse_customer_key",
        "sse_kms_key_id",
        "user_project",
        "virtual_hosted",
    ];

    /// Sets an option, and says whether its name is known.
    pub(crate) fn set(&mut self, name: &str, value: &str) -> Result<bool> {
        let text = || (!value.is_empty()).then(|| value.to_owned());
        match name {
            "access_key_id" => self.access_key_id = text(),
            "account_key" => self.account_key = text(),
            "account_name" => self.account_name = text(),
            "anonymous" => self.anonymous = parse_switch(name, value)?,
            "checksum_algorithm" => self.checksum_algorithm = text(),
            "bearer_token" => self.bearer_token = text(),
            "connection_string" => self.connection_string = text(),
            "credentials_file" => self.credentials_file = text(),
            "endpoint" => self.endpoint = text(),
            "fsync" => self.skip_fsync = !parse_switch(name, value)?,
            "profile" => self.profile = text(),
            "region" => self.region = text(),
            "requester_pays" => self.requester_pays = parse_switch(name, value)?,
            "sas_token" => self.sas_token = text(),
            "secret_access_key" => self.secret_access_key = text(),
            "server_side_encryption" => self.server_side_encryption = text(),
            "session_token" => self.session_token = text(),
            "sign_payload" => self.sign_payload = parse_switch(name, value)?,
            "sse_customer_key" => self.sse_customer_key = text(),
            "sse_kms_key_id" => self.sse_kms_key_id = text(),
            "user_project" => self.user_project = text(),
            "virtual_hosted" => self.virtual_hosted = parse_switch(name, value)?,
            _ => match name.strip_prefix("header.") {
                Some(header) => self.set_header(header, value)?,
                None => return Ok(false),
            },
        }
        Ok(true)
    }

    fn set_header(&mut self, name: &str, value: &str) -> Result<()> {
        // The name is not quoted, since a mistyped one may hold the value.
        let header = HeaderName::try_from(name).map_err(|_| {
            Error::invalid("the option `header.NAME` needs a valid HTTP header name for NAME")
        })?;
        if matches!(header.as_str(), "range" | "if-range" | "if-match" | "accept-encoding") {
            return Err(Error::invalid(format_args!("the header `{name}` is set by hyperslab")));
        }
        let value = secret_header(value, &format!("the option `header.{name}`"))?;
        self.headers.try_insert(header, value).map_err(Error::invalid)?;
        Ok(())
    }
}

impl fmt::Debug for StoreOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoreOptions")
            .field("fsync", &!self.skip_fsync)
            .field("anonymous", &self.anonymous)
            .field("region", &self.region)
            .field("profile", &self.profile)
            .finish_non_exhaustive()
    }
}

/// Reads the value of an option that is on or off.
pub(crate) fn parse_switch(name: &str, value: &str) -> Result<bool> {
    match value.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err(Error::invalid(format_args!(
            "the option `{name}` is `true` or `false`, not `{value}`"
        ))),
    }
}
