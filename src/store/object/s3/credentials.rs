//! Chooses the source of credentials, in the order of AWS's own tools.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use object_store::aws::{
    AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential, AwsCredentialProvider,
};
use object_store::{CredentialProvider, RetryConfig, StaticCredentialProvider};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::settings::{Profile, Settings};
use crate::error::{Error, ErrorKind, Result};
use crate::remedy;
use crate::store::net;
use crate::store::object::configuration::parse_endpoint;
use crate::store::object::connector::{Connector, Failure};
use crate::store::object::encoding::is_printable;

const REMEDY: &str = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE; \
    to read a public bucket anonymously, set";

/// Outside EC2 the metadata address often swallows packets, so the wait for it is short.
const INSTANCE_WAIT: Duration = Duration::from_secs(3);
const SERVICE_WAIT: Duration = Duration::from_secs(20);

/// How long a failure is given to other requests, which would otherwise each wait in turn.
const FAILURE_KEPT: Duration = Duration::from_secs(1);

const KEY_NAMES: [&str; 3] = ["access_key_id", "secret_access_key", "session_token"];

/// Where to get credentials. `None` means that requests are not signed.
pub(super) fn choose(settings: &Settings<'_>) -> Result<Option<AwsCredentialProvider>> {
    let options = settings.options;
    if options.anonymous {
        return Ok(None);
    }
    let given = [&options.access_key_id, &options.secret_access_key, &options.session_token];
    if let Some(keys) = fixed(given.map(Clone::clone), "the options")? {
        return Ok(Some(keys));
    }
    if options.profile.is_none() {
        let variable = |name: &str| settings.variable(&[&format!("AWS_{}", name.to_uppercase())]);
        if let Some(keys) = fixed(KEY_NAMES.map(variable), "the AWS_* variables")? {
            return Ok(Some(keys));
        }
        if let Some(role) = web_identity(settings, variable)? {
            return Ok(Some(role));
        }
    }
    match from_profile(settings, settings.profile()?)? {
        None => from_machine(settings).map(Some),
        found => Ok(found),
    }
}

fn fixed(keys: [Option<String>; 3], origin: &str) -> Result<Option<AwsCredentialProvider>> {
    match keys {
        [None, None, _] => Ok(None),
        [Some(key_id), Some(secret_key), token] => {
            let credential = AwsCredential { key_id, secret_key, token };
            check(&credential).map_err(|error| error.context(origin))?;
            Ok(Some(Arc::new(StaticCredentialProvider::new(credential))))
        }
        _ => Err(Error::invalid(format_args!(
            "{origin}: an access key id and a secret access key are needed together"
        ))),
    }
}

fn check(AwsCredential { key_id, secret_key, token }: &AwsCredential) -> Result<()> {
    if [key_id, secret_key].into_iter().chain(token).all(|text| is_printable(text)) {
        Ok(())
    } else {
        Err(Error::invalid("a key or token holds a line break or another unprintable character"))
    }
}

fn from_profile(
    settings: &Settings<'_>,
    profile: &Profile,
) -> Result<Option<AwsCredentialProvider>> {
    let origin = format!("the AWS profile `{}`", profile.name);
    let refuse = |kinds: &[&str]| match kinds.iter().find(|kind| profile.get(kind).is_some()) {
        None => Ok(None),
        Some(kind) => Err(Error::unsupported(format_args!(
            "{origin} uses `{kind}`, which is not supported; export its keys with `aws configure \
             export-credentials --format env`, or set {} for a public bucket",
            remedy::option("anonymous=true")
        ))),
    };
    if let Some(role) = web_identity(settings, |name| profile.get(name))? {
        return Ok(Some(role));
    }
    // Keys that stand beside a role serve to assume it. Used directly, they are another identity.
    refuse(&["role_arn"])?;
    match fixed(KEY_NAMES.map(|name| profile.get(&format!("aws_{name}"))), &origin)? {
        None => refuse(&["sso_session", "sso_start_url", "login_session", "credential_process"]),
        keys => Ok(keys),
    }
}

fn web_identity(
    settings: &Settings<'_>,
    lookup: impl Fn(&str) -> Option<String>,
) -> Result<Option<AwsCredentialProvider>> {
    let (Some(file), Some(role)) = (lookup("web_identity_token_file"), lookup("role_arn")) else {
        return Ok(None);
    };
    let mut builder = AmazonS3Builder::new()
        .with_region(settings.region()?)
        .with_config(Key::WebIdentityTokenFile, file)
        .with_config(Key::RoleArn, role)
        .with_config(
            Key::RoleSessionName,
            lookup("role_session_name").unwrap_or("hyperslab".into()),
        );
    let mut use_proxy = true;
    if let Some(endpoint) = settings.variable(&["AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL"]) {
        let endpoint = parse_endpoint(&endpoint, "the STS endpoint")?;
        use_proxy = !net::is_loopback(&endpoint);
        builder = builder.with_config(Key::StsEndpoint, endpoint);
    }
    Fetched::provider(builder, Issuer::Named("STS"), use_proxy).map(Some)
}

/// The role of the container, or else of the EC2 instance.
fn from_machine(settings: &Settings<'_>) -> Result<AwsCredentialProvider> {
    let (mut builder, mut issuer) =
        (AmazonS3Builder::new(), Issuer::Named("the container's agent"));
    if let Some(path) = settings.variable(&["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"]) {
        if !path.starts_with('/') || path.parse::<http::Uri>().is_err() {
            return Err(Error::invalid("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI is not a path"));
        }
        builder = builder.with_config(Key::ContainerCredentialsRelativeUri, path);
    } else if let Some(url) = settings.variable(&["AWS_CONTAINER_CREDENTIALS_FULL_URI"]) {
        let url = parse_endpoint(&url, "AWS_CONTAINER_CREDENTIALS_FULL_URI")?;
        let file = settings.variable(&["AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"]).ok_or_else(|| {
            Error::unsupported("AWS_CONTAINER_CREDENTIALS_FULL_URI needs AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE")
        })?;
        builder = builder
            .with_config(Key::ContainerCredentialsFullUri, url)
            .with_config(Key::ContainerAuthorizationTokenFile, file);
    } else if settings
        .variable(&["AWS_EC2_METADATA_DISABLED"])
        .is_some_and(|v| v.eq_ignore_ascii_case("true"))
    {
        return Err(no_credentials());
    } else {
        issuer = Issuer::Instance;
        if let Some(url) =
            settings.variable(&["AWS_EC2_METADATA_SERVICE_ENDPOINT", "AWS_METADATA_ENDPOINT"])
        {
            let url = parse_endpoint(&url, "the instance metadata endpoint")?;
            builder = builder.with_metadata_endpoint(url.as_str().trim_end_matches('/'));
        }
    }
    Fetched::provider(builder, issuer, false)
}

fn no_credentials() -> Error {
    Error::new(ErrorKind::PermissionDenied, "found no AWS credentials")
        .advise(format_args!("{REMEDY} {}", remedy::option("anonymous=true")))
}

#[derive(Clone, Copy, Debug)]
enum Issuer {
    /// The last resort, which may not exist.
    Instance,
    Named(&'static str),
}

/// Credentials that a service issues. `object_store` fetches and renews them; this bounds the wait
/// and words the failure.
#[derive(Debug)]
struct Fetched {
    inner: AwsCredentialProvider,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    issuer: Issuer,
    failure: Option<(Instant, Error)>,
}

impl Fetched {
    fn provider(
        builder: AmazonS3Builder,
        issuer: Issuer,
        use_proxy: bool,
    ) -> Result<AwsCredentialProvider> {
        // The providers are private, so a store is built only to take its provider.
        let store = builder
            .with_bucket_name("unused")
            .with_retry(RetryConfig { max_retries: 2, ..RetryConfig::default() })
            .with_http_connector(Connector::new(net::HttpClient::new(use_proxy)))
            .build()
            .map_err(|cause| Error::invalid(net::root_cause(&cause)))?;
        let state = Mutex::new(State { issuer, failure: None });
        Ok(Arc::new(Fetched { inner: store.credentials().clone(), state }))
    }

    async fn fetch(&self, issuer: Issuer) -> Result<Arc<AwsCredential>> {
        let wait = if matches!(issuer, Issuer::Instance) { INSTANCE_WAIT } else { SERVICE_WAIT };
        let error = match tokio::time::timeout(wait, self.inner.get_credential()).await {
            Ok(Ok(credential)) => return check(&credential).map(|()| credential),
            Ok(Err(cause)) => match net::find::<Failure>(&cause) {
                Some(failure) => failure.error.clone(),
                None => Error::new(ErrorKind::Io, net::root_cause(&cause)),
            },
            Err(_) => Error::unreachable("no reply"),
        };
        let Issuer::Named(name) = issuer else { return Err(no_credentials()) };
        let error = error.context(format_args!("cannot get AWS credentials from {name}"));
        Err(match error.kind() {
            ErrorKind::Unavailable => error,
            _ => error.with_kind(ErrorKind::PermissionDenied),
        })
    }
}

#[async_trait]
impl CredentialProvider for Fetched {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut state = self.state.lock().await;
        let error = match &state.failure {
            Some((time, error)) if time.elapsed() < FAILURE_KEPT => error.clone(),
            _ => match self.fetch(state.issuer).await {
                Ok(credential) => {
                    if matches!(state.issuer, Issuer::Instance) {
                        state.issuer = Issuer::Named("instance metadata");
                    }
                    return Ok(credential);
                }
                Err(error) => state.failure.insert((Instant::now(), error)).1.clone(),
            },
        };
        Err(object_store::Error::Generic { store: "S3", source: Box::new(Failure::from(error)) })
    }
}
