//! Finds the account, its endpoint and its secret: in the URL, the options or the environment.

use url::Url;

use crate::error::{Error, Result};
use crate::remedy;
use crate::store::StoreOptions;
use crate::store::key::split_sas_token;
use crate::store::object::cloud::split_bucket;
use crate::store::object::configuration::{Environment, is_plain_name, parse_endpoint, variable};

/// What `UseDevelopmentStorage=true` stands for. Microsoft publishes this key.
const EMULATOR: &str = "AccountName=devstoreaccount1;\
    AccountKey=Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw==;\
    BlobEndpoint=http://127.0.0.1:10000/devstoreaccount1";

/// What follows `ACCOUNT.blob.` in Azure's clouds, and in Fabric's OneLake.
const OWN_SUFFIXES: [&str; 4] =
    ["core.windows.net", "core.usgovcloudapi.net", "core.chinacloudapi.cn", "fabric.microsoft.com"];

/// The parts of `container[@account[.dfs.core.windows.net]]/key[?sas]`.
pub(super) struct Address<'a> {
    /// The container in messages.
    pub name: String,
    pub container: &'a str,
    pub key: String,
    account: Option<&'a str>,
    /// Such as `core.windows.net`.
    suffix: Option<&'a str>,
    sas_token: Option<&'a str>,
}

impl Address<'_> {
    pub fn parse(location: &str) -> Result<Address<'_>> {
        let (location, sas_token) = split_sas_token(location);
        let (authority, key) = split_bucket(location)?;
        let (container, host) = authority.split_once('@').unzip();
        let container = container.unwrap_or(authority);
        let (account, domain) = host.and_then(|host| host.split_once('.')).unzip();
        let suffix =
            domain.map(|domain| domain.strip_prefix("dfs.").or(domain.strip_prefix("blob.")));
        // A static website lies in `$web`.
        if !is_plain_name(container.strip_prefix('$').unwrap_or(container))
            || container.contains('.')
            || !host.is_none_or(is_plain_name)
            || suffix == Some(None)
        {
            return Err(Error::invalid(
                "an Azure URL is az://CONTAINER/KEY, or abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/KEY",
            ));
        }
        let (name, account, suffix) =
            (format!("az://{authority}"), account.or(host), suffix.flatten());
        Ok(Address { name, container, key, account, suffix, sas_token })
    }
}

pub(super) struct Account {
    pub name: String,
    pub endpoint: Url,
    /// What the URL or the options give.
    pub given_secret: Option<Secret>,
    /// What the environment has for this account.
    pub ambient_secret: Option<Secret>,
    /// Whether nothing but the URL names the endpoint, and that is not Azure's.
    pub is_foreign: bool,
}

pub(super) enum Secret {
    Key(String),
    SasToken(String),
}

/// What one source says of an account.
#[derive(Default)]
struct Settings {
    name: Option<String>,
    endpoint: Option<String>,
    secret: Option<Secret>,
}

impl Account {
    pub fn find(
        address: &Address<'_>,
        options: &StoreOptions,
        environment: Environment<'_>,
    ) -> Result<Account> {
        let sas_token = address.sas_token.map(str::to_owned).or(options.sas_token.clone());
        let given = Settings {
            name: address.account.map(str::to_owned).or(options.account_name.clone()),
            endpoint: options.endpoint.clone(),
            secret: secret(options.account_key.clone(), sas_token),
        };
        let given = given.or_connection_string(options.connection_string.as_deref())?;
        let named = |names| variable(environment, names);
        let ambient = Settings {
            name: named(&["AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT"]),
            endpoint: named(&["AZURE_STORAGE_SERVICE_ENDPOINT", "AZURE_STORAGE_ENDPOINT"]),
            secret: secret(
                named(&[
                    "AZURE_STORAGE_ACCOUNT_KEY",
                    "AZURE_STORAGE_KEY",
                    "AZURE_STORAGE_ACCESS_KEY",
                ]),
                named(&["AZURE_STORAGE_SAS_TOKEN", "AZURE_STORAGE_SAS_KEY"]),
            ),
        };
        let text = named(&["AZURE_STORAGE_CONNECTION_STRING"]);
        let ambient = match &text {
            Some(text) => Settings::parse(text)?.if_for(&given.name).or(ambient),
            None => ambient,
        };
        let Settings { name, endpoint, .. } = &given;
        let ambient = ambient.if_for(name);
        let endpoint = endpoint.clone().or(ambient.endpoint);
        let endpoint =
            endpoint.map(|text| parse_endpoint(&text, "the Azure endpoint")).transpose()?;
        let name = given.name.or(ambient.name).or_else(|| name_in(endpoint.as_ref()?));
        let name = name.filter(|name| is_plain_name(name)).ok_or_else(|| {
            Error::invalid("found no name of a storage account").advise(format_args!(
                "write az://CONTAINER@ACCOUNT/KEY, or set AZURE_STORAGE_ACCOUNT_NAME or {}",
                remedy::option("account_name")
            ))
        })?;
        let suffix = address.suffix.unwrap_or(OWN_SUFFIXES[0]);
        let is_foreign =
            endpoint.is_none() && !OWN_SUFFIXES.iter().any(|own| own.eq_ignore_ascii_case(suffix));
        let usual = format!("https://{name}.blob.{suffix}");
        let endpoint = endpoint.map_or_else(|| parse_endpoint(&usual, "the Azure endpoint"), Ok)?;
        let (given_secret, ambient_secret) = (given.secret, ambient.secret);
        Ok(Account { name, endpoint, given_secret, ambient_secret, is_foreign })
    }
}

fn secret(key: Option<String>, sas_token: Option<String>) -> Option<Secret> {
    sas_token.map(Secret::SasToken).or(key.map(Secret::Key))
}

/// An emulator has the account in its path, and Azure in its host's name.
fn name_in(endpoint: &Url) -> Option<String> {
    let in_path = endpoint.path_segments()?.next().filter(|name| !name.is_empty());
    in_path.or_else(|| endpoint.domain()?.split('.').next()).map(str::to_owned)
}

/// The account, if the endpoint is Azure's own. `-secondary` or `.privatelink` may follow its name.
fn owner_of(endpoint: &str) -> Option<&str> {
    let (host, _) = endpoint.split_once("://")?.1.split_once(".blob.core.")?;
    host.split(['.', '-']).next()
}

impl Settings {
    /// Reads a connection string. No message quotes it.
    fn parse(text: &str) -> Result<Settings> {
        let pairs = text.split(';').map(str::trim).filter(|pair| !pair.is_empty());
        let pairs: Vec<_> =
            pairs.map(|pair| pair.split_once('=')).collect::<Option<_>>().unwrap_or_default();
        let get = |wanted: &str| {
            let found = pairs.iter().find(|(name, _)| name.trim().eq_ignore_ascii_case(wanted));
            found.map(|(_, value)| value.trim().to_owned())
        };
        if get("UseDevelopmentStorage").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            return Settings::parse(EMULATOR);
        }
        let (name, secret) =
            (get("AccountName"), secret(get("AccountKey"), get("SharedAccessSignature")));
        let composed = name.as_ref().map(|name| {
            let scheme = get("DefaultEndpointsProtocol").unwrap_or("https".into());
            format!(
                "{scheme}://{name}.blob.{}",
                get("EndpointSuffix").unwrap_or(OWN_SUFFIXES[0].into())
            )
        });
        let endpoint = get("BlobEndpoint").or(composed).ok_or_else(|| {
            Error::invalid("a connection string is NAME=VALUE;… with AccountName or BlobEndpoint")
        })?;
        let name = name.or_else(|| name_in(&Url::parse(&endpoint).ok()?));
        Ok(Settings { name, endpoint: Some(endpoint), secret })
    }

    fn or_connection_string(self, text: Option<&str>) -> Result<Settings> {
        let Some(other) = text.map(Settings::parse).transpose()? else { return Ok(self) };
        if self.name.is_some() && self.name != other.name {
            return Err(Error::invalid("the option `connection_string` is for another account"));
        }
        Ok(self.or(other))
    }

    fn or(self, other: Settings) -> Settings {
        let other = other.if_for(&self.name);
        Settings {
            name: self.name.or(other.name),
            endpoint: self.endpoint.or(other.endpoint),
            secret: self.secret.or(other.secret),
        }
    }

    /// One account's endpoint and secret are never used for another.
    fn if_for(self, name: &Option<String>) -> Settings {
        let own = self.name.as_deref().or_else(|| owner_of(self.endpoint.as_deref()?));
        let is_other = own.is_some() && name.is_some() && own != name.as_deref();
        if is_other { Settings::default() } else { self }
    }
}
