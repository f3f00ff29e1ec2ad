//! AWS's credentials: where they come from, and how they are fetched and renewed.

mod cache;
mod chain;
mod issuer;
mod keys;
mod machine;
mod process;
mod source;
mod sso;
mod sts;

use std::sync::Arc;

use object_store::StaticCredentialProvider;
use object_store::aws::AwsCredentialProvider;

use self::source::Source;
use super::settings::Settings;
use crate::error::Result;

/// What signs requests. `None` means that they are not signed.
pub(super) fn choose(settings: &Settings<'_>) -> Result<Option<AwsCredentialProvider>> {
    if settings.options.anonymous {
        return Ok(None);
    }
    Ok(Some(match chain::find(settings)? {
        Source::Keys(keys) => Arc::new(StaticCredentialProvider::new(keys.into())),
        source => Arc::new(cache::Cache::of(source)),
    }))
}
