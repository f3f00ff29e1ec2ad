//! Chooses the source of credentials, in the order of Azure's own libraries.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use object_store::CredentialProvider;
use object_store::azure::{AzureAccessKey, AzureCredential, MicrosoftAzureBuilder, split_sas};

use super::account::{Account, Secret};
use crate::error::{Error, Result};
use crate::remedy;
use crate::store::object::configuration::{Environment, parse_endpoint, variable};
use crate::store::object::connector::Connector;
use crate::store::object::oauth::{Grant, Tokens};
use crate::store::{StoreOptions, net};

const RESOURCE: &str = "https://storage.azure.com/";

#[derive(Debug)]
pub(super) enum Credentials {
    Fixed(Arc<AzureCredential>),
    Tokens(Arc<Tokens>),
}

#[async_trait]
impl CredentialProvider for Credentials {
    type Credential = AzureCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AzureCredential>> {
        Ok(match self {
            Credentials::Fixed(credential) => credential.clone(),
            Credentials::Tokens(tokens) => {
                Arc::new(AzureCredential::BearerToken(tokens.secret().await?))
            }
        })
    }
}

/// `None` means that requests are anonymous.
pub(super) fn choose(
    account: &Account,
    options: &StoreOptions,
    environment: Environment<'_>,
) -> Result<Option<Credentials>> {
    if options.anonymous {
        return Ok(None);
    }
    let tokens = match (&account.given_secret, Tokens::of_options(options), &account.ambient_secret)
    {
        // A URL may come from anyone, and an identity's token opens every account that it may use.
        (None, None, _) if account.is_foreign => return Err(not_azure(account)),
        (Some(secret), ..) | (None, None, Some(secret)) => return fixed(secret).map(Some),
        (None, Some(tokens), _) => tokens,
        (None, None, None) => from_identity(environment)?,
    };
    Ok(Some(Credentials::Tokens(tokens)))
}

fn not_azure(account: &Account) -> Error {
    let endpoint = account.endpoint.as_str().trim_end_matches('/');
    Error::invalid(format_args!(
        "{endpoint} is not in a domain of Azure's, so it gets no credentials from the environment"
    ))
    .advise(format_args!(
        "if you trust it, set {}; or else set {} or {}",
        remedy::option(&format!("endpoint={endpoint}")),
        remedy::option("sas_token"),
        remedy::option("anonymous=true")
    ))
}

fn fixed(secret: &Secret) -> Result<Credentials> {
    let credential = match secret {
        Secret::Key(key) => AzureAccessKey::try_new(key.trim())
            .map(AzureCredential::AccessKey)
            .map_err(|_| Error::invalid("the account's key is not in base64")),
        Secret::SasToken(token) => (split_sas(token).ok())
            .filter(|pairs| pairs.iter().any(|(name, _)| name == "sig"))
            .map(AzureCredential::SASToken)
            .ok_or_else(|| Error::invalid("a SAS token is a query such as `sv=…&sig=…`")),
    };
    Ok(Credentials::Fixed(Arc::new(credential?)))
}

/// An identity of Microsoft Entra: an application's, the one of `az login`, or the machine's.
fn from_identity(environment: Environment<'_>) -> Result<Arc<Tokens>> {
    let named = |name| variable(environment, &[name]);
    let client = named("AZURE_CLIENT_ID").map(|id| ("client_id", id));
    let (secret, file) = (named("AZURE_CLIENT_SECRET"), named("AZURE_FEDERATED_TOKEN_FILE"));
    if secret.is_some() || file.is_some() {
        let (client, tenant) = client.zip(named("AZURE_TENANT_ID")).ok_or_else(|| {
            Error::invalid("an application's secret needs AZURE_CLIENT_ID and AZURE_TENANT_ID")
        })?;
        let host = named("AZURE_AUTHORITY_HOST").unwrap_or("login.microsoftonline.com".into());
        let scheme = if host.contains("://") { "" } else { "https://" };
        let url = format!("{scheme}{}/{tenant}/oauth2/v2.0/token", host.trim_end_matches('/'));
        let assertion = file.filter(|_| secret.is_none());
        let kind = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
        let form = vec![
            client,
            ("grant_type", "client_credentials".into()),
            ("scope", format!("{RESOURCE}.default")),
            secret.map_or(("client_assertion_type", kind.into()), |text| ("client_secret", text)),
        ];
        let assertion = assertion.map(|path| ("client_assertion", path.into()));
        let grant = Grant::new(parse_endpoint(&url, "AZURE_AUTHORITY_HOST")?);
        return Ok(Tokens::issued(Grant { form, assertion, ..grant }));
    }
    let (url, version, header) = match named("IDENTITY_ENDPOINT").zip(named("IDENTITY_HEADER")) {
        Some((url, header)) => (url, "2019-08-01", ("x-identity-header", header)),
        None if has_logged_in(environment) => return from_command_line(),
        None => {
            let host = named("AZURE_POD_IDENTITY_AUTHORITY_HOST");
            let host = host.as_deref().unwrap_or("http://169.254.169.254").trim_end_matches('/');
            let url = format!("{host}/metadata/identity/oauth2/token");
            (url, "2018-02-01", ("metadata", "true".to_owned()))
        }
    };
    let mut url = parse_endpoint(&url, "the endpoint of the managed identity")?;
    let query = [("api-version", version), ("resource", RESOURCE)];
    url.query_pairs_mut().extend_pairs(query).extend_pairs(client);
    let if_absent = Some(format!(
        "found no Azure credentials; run `az login`, or set AZURE_STORAGE_CONNECTION_STRING or {}; \
         to read a public container anonymously, set {}",
        remedy::option("sas_token"),
        remedy::option("anonymous=true")
    ));
    Ok(Tokens::issued(Grant { headers: vec![header], if_absent, ..Grant::new(url) }))
}

/// Whether the profile of the `az` command lists a subscription or a tenant.
fn has_logged_in(environment: Environment<'_>) -> bool {
    let path = |names| variable(environment, names).map(PathBuf::from);
    let usual = || Some(path(&["HOME", "USERPROFILE"])?.join(".azure"));
    let folder = path(&["AZURE_CONFIG_DIR"]).or_else(usual);
    let profile = folder.and_then(|at| std::fs::read_to_string(at.join("azureProfile.json")).ok());
    profile.is_some_and(|text| text.contains("\"tenantId\""))
}

fn from_command_line() -> Result<Arc<Tokens>> {
    // The provider is private, so a store is built to take it.
    let store = MicrosoftAzureBuilder::new()
        .with_account("unused")
        .with_container_name("unused")
        .with_use_azure_cli(true)
        .with_http_connector(Connector::new(net::HttpClient::new(false)))
        .build()
        .map_err(|cause| Error::invalid(net::root_cause(&cause)))?;
    let secret: fn(&AzureCredential) -> &str = |credential| match credential {
        AzureCredential::BearerToken(token) => token,
        _ => "",
    };
    Ok(Tokens::provided(store.credentials().clone(), secret, "run `az login`"))
}
