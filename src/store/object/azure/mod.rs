//! Azure Blob Storage, with or without a hierarchical namespace.

mod account;
mod credentials;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use http::HeaderValue;
use object_store::azure::{AzureAuthorizer, MicrosoftAzure, MicrosoftAzureBuilder};
use object_store::client::HttpRequest;
use object_store::{CredentialProvider, ObjectStore};

use self::account::{Account, Address};
use self::credentials::Credentials;
use super::bucket::Bucket;
use super::cloud::{Access, Clients, Cloud, Dialect, no_such};
use super::configuration::Environment;
use super::connector::Failure;
use super::service::{Attempts, Fault};
use crate::error::{ErrorKind, Result};
use crate::store::{Store, StoreOptions};

/// Without a version, an anonymous request is served as in 2009, with no ranges to speak of.
const API_VERSION: HeaderValue = HeaderValue::from_static("2023-11-03");

/// The store for `container/key` or `container@host/key`, and that key.
pub(in crate::store) fn at(
    location: &str,
    options: &StoreOptions,
    environment: Environment<'_>,
) -> Result<(impl Store + use<>, String)> {
    let address = Address::parse(location)?;
    let account = Account::find(&address, options, environment)?;
    let credentials = credentials::choose(&account, options, environment)?.map(Arc::new);
    let endpoint = account.endpoint.as_str().trim_end_matches('/').to_owned();
    let access = Access::new(address.name, Some(account.endpoint), options, None);
    let builder = MicrosoftAzureBuilder::new()
        .with_account(&account.name)
        .with_container_name(address.container)
        .with_endpoint(endpoint.clone());
    let builder = match &credentials {
        Some(credentials) => builder.with_credentials(credentials.clone()),
        None => builder.with_skip_signature(true),
    };
    let clients = Clients::new(&access, |retry, connector| {
        builder.clone().with_retry(retry).with_http_connector(connector).build()
    })?;
    let (url, container) = (format!("{endpoint}/{}", address.container), address.container.into());
    let cloud = Azure { url, account: account.name, container, credentials, clients };
    Ok((Bucket::new(cloud, access), address.key))
}

struct Azure {
    url: String,
    account: String,
    container: String,
    credentials: Option<Arc<Credentials>>,
    clients: Clients<MicrosoftAzure>,
}

impl Cloud for Azure {
    const DIALECT: Dialect = Dialect {
        note: "x-ms-meta-hyperslab",
        generation: None,
        has_suffix_ranges: false,
        // Some tools mark a folder in its metadata.
        listing: &[("restype", "container"), ("comp", "list"), ("include", "metadata")],
        page_token: "marker",
        domains: &[".core.windows.net", ".core.usgovcloudapi.net", ".core.chinacloudapi.cn"],
    };

    fn client(&self, attempts: Attempts) -> Arc<dyn ObjectStore> {
        self.clients.get(attempts)
    }

    fn url(&self) -> String {
        self.url.clone()
    }

    async fn sign(&self, request: &mut HttpRequest) -> object_store::Result<()> {
        request.headers_mut().insert("x-ms-version", API_VERSION);
        let Some(credentials) = &self.credentials else { return Ok(()) };
        let credential = credentials.get_credential().await?;
        AzureAuthorizer::new(&credential, &self.account).try_authorize(request)
    }

    fn adapt(&self, failure: &Failure) -> bool {
        let credentials = self.credentials.as_deref();
        matches!(credentials, Some(Credentials::Tokens(tokens)) if tokens.renew_after(failure))
    }

    fn judge(&self, failure: &Failure) -> Fault {
        let error = failure.error.clone();
        Fault::Other(match failure.status_and_code() {
            (_, Some("ContainerNotFound")) => no_such("container", &self.container),
            (404, None | Some("BlobNotFound" | "PathNotFound")) => return Fault::Absent(error),
            (401 | 403, _) | (_, Some("ResourceNotFound" | "PublicAccessNotPermitted"))
                if self.credentials.is_none() =>
            {
                error.with_kind(ErrorKind::PermissionDenied).advise(
                    "the request was anonymous, and the container is private or does not exist",
                )
            }
            (403, Some("AuthorizationPermissionMismatch")) => error.advise(
                "a SAS token needs the permissions `rl` to read and `rcwdl` to write, \
                 and an identity the role Storage Blob Data Reader or Contributor",
            ),
            (401 | 403, _) => error.advise("check the credentials"),
            (_, Some("BlobArchived" | "BlobBeingRehydrated")) => {
                error.with_kind(ErrorKind::Io).advise("the blob is archived; rehydrate it first")
            }
            // A directory is deleted along with its files, and so is empty in a moment.
            (_, None | Some("BlobAlreadyExists" | "ConditionNotMet" | "DirectoryIsNotEmpty")) => {
                error
            }
            // A lease or a policy is no race with another writer.
            (409 | 412, _) => error.with_kind(ErrorKind::Io),
            _ => error,
        })
    }
}
