//! Chooses the source of tokens, in the order of Google's Application Default Credentials.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use object_store::gcp::GoogleCloudStorageBuilder;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::remedy;
use crate::store::object::configuration::{Environment, parse_endpoint, variable};
use crate::store::object::connector::Connector;
use crate::store::object::oauth::{Grant, Tokens};
use crate::store::{StoreOptions, net};

const GOOGLE_ISSUER: &str = "https://oauth2.googleapis.com/token";

/// `None` means that requests are anonymous.
pub(super) fn choose(
    options: &StoreOptions,
    environment: Environment<'_>,
    is_emulator: bool,
) -> Result<Option<Arc<Tokens>>> {
    if options.anonymous {
        return Ok(None);
    }
    let named = |names| variable(environment, names);
    let tokens = if let Some(tokens) = Tokens::of_options(options) {
        tokens
    } else if let Some(path) = &options.credentials_file {
        from_file(path.as_ref())?
    } else if let Some(token) = named(&["GOOGLE_OAUTH_ACCESS_TOKEN", "CLOUDSDK_AUTH_ACCESS_TOKEN"])
    {
        Tokens::fixed(token)
    } else if is_emulator {
        // An emulator is not sent tokens that were made for the real service.
        return Ok(None);
    } else if let Some(path) = named(&["GOOGLE_APPLICATION_CREDENTIALS"]) {
        from_file(path.as_ref())?
    } else if let Some(path) = gcloud_file(environment).filter(|path| path.is_file()) {
        from_file(&path)?
    } else {
        let host = named(&["GCE_METADATA_HOST", "GCE_METADATA_ROOT"]);
        from_machine(host.as_deref().unwrap_or("metadata.google.internal"))?
    };
    Ok(Some(tokens))
}

/// What `gcloud auth application-default login` writes.
fn gcloud_file(environment: Environment<'_>) -> Option<PathBuf> {
    let path = |name| variable(environment, &[name]).map(PathBuf::from);
    let usual = || match cfg!(windows) {
        true => Some(path("APPDATA")?.join("gcloud")),
        false => Some(path("HOME")?.join(".config/gcloud")),
    };
    Some(path("CLOUDSDK_CONFIG").or_else(usual)?.join("application_default_credentials.json"))
}

fn from_file(path: &Path) -> Result<Arc<Tokens>> {
    let text = std::fs::read_to_string(path)
        .map_err(|cause| Error::io(format_args!("read {}", path.display()), &cause))?;
    from_json(&text).map_err(|error| error.context(path.display()))
}

/// No message quotes the file, which holds secrets.
fn from_json(text: &str) -> Result<Arc<Tokens>> {
    let file: Value = serde_json::from_str(text).unwrap_or_default();
    let member = |name: &'static str| match file[name].as_str() {
        Some(value) => Ok((name, value.to_owned())),
        None => Err(Error::invalid(format_args!("Google credentials are JSON with `{name}`"))),
    };
    match member("type")?.1.as_str() {
        "service_account" => {
            // It signs its own tokens. The provider is private, so a store is built to take it.
            let store = GoogleCloudStorageBuilder::new()
                .with_bucket_name("unused")
                .with_service_account_key(text)
                .with_http_connector(Connector::new(net::HttpClient::new(false)))
                .build()
                .map_err(|_| {
                    Error::invalid("the service account's key is damaged or incomplete")
                })?;
            Ok(Tokens::provided(store.credentials().clone(), |own| &own.bearer, "check the key"))
        }
        "authorized_user" => {
            let issuer = file["token_uri"].as_str().unwrap_or(GOOGLE_ISSUER);
            let form = vec![
                ("grant_type", "refresh_token".to_owned()),
                member("client_id")?,
                member("client_secret")?,
                member("refresh_token")?,
            ];
            Ok(Tokens::issued(Grant { form, ..Grant::new(parse_endpoint(issuer, "`token_uri`")?) }))
        }
        other => Err(Error::unsupported(format_args!(
            "credentials of the type `{other}` are not supported; set GOOGLE_OAUTH_ACCESS_TOKEN \
             to the output of `gcloud auth application-default print-access-token`"
        ))),
    }
}

fn from_machine(host: &str) -> Result<Arc<Tokens>> {
    let url = format!("http://{host}/computeMetadata/v1/instance/service-accounts/default/token");
    let grant = Grant::new(parse_endpoint(&url, "the address of GCE_METADATA_HOST")?);
    let headers = vec![("metadata-flavor", "Google".to_owned())];
    let if_absent = Some(format!(
        "found no Google credentials; run `gcloud auth application-default login`, or set \
         GOOGLE_APPLICATION_CREDENTIALS; to read a public bucket anonymously, set {}",
        remedy::option("anonymous=true")
    ));
    Ok(Tokens::issued(Grant { headers, if_absent, ..grant }))
}
