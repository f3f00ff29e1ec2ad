//! Gets the keys of the container's role, or of the EC2 instance's.

use std::path::PathBuf;
use std::time::Duration;

use http::Request;
use http::header::{AUTHORIZATION, CONTENT_LENGTH};
use object_store::client::HttpRequest;
use url::Url;

use super::issuer::{Issuer, accept, finish, read_token};
use super::keys::{Issued, parse_json};
use crate::error::{Error, ErrorKind, Result};
use crate::store::net;
use crate::store::object::configuration::parse_endpoint;
use crate::store::object::s3::settings::Settings;

/// The agents of ECS and EKS.
const AGENTS: [&str; 3] = ["169.254.170.2", "169.254.170.23", "[fd00:ec2::23]"];
/// Outside EC2 the metadata address often swallows packets, so each wait for it is short.
const SEARCH_TIMEOUT: Duration = Duration::from_millis(1500);
const ROLES: &str = "latest/meta-data/iam/security-credentials/";

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Container {
    agent: Issuer,
    token_file: Option<PathBuf>,
    token: Option<String>,
}

impl Container {
    pub fn of(settings: &Settings<'_>) -> Result<Option<Container>> {
        let variable = |name| settings.variable(&[&format!("AWS_CONTAINER_{name}")]);
        let url = if let Some(path) = variable("CREDENTIALS_RELATIVE_URI") {
            let url = Url::parse(&format!("http://{}{path}", AGENTS[0])).ok();
            url.filter(|_| path.starts_with('/')).ok_or_else(|| {
                Error::invalid("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI is not a path")
            })?
        } else if let Some(text) = variable("CREDENTIALS_FULL_URI") {
            let is_safe = |url: &Url| {
                let is_near =
                    net::is_loopback(url) || AGENTS.contains(&url.host_str().unwrap_or(""));
                url.scheme() == "https" || url.scheme() == "http" && is_near
            };
            Url::parse(&text).ok().filter(is_safe).ok_or_else(|| {
                Error::invalid(
                    "AWS_CONTAINER_CREDENTIALS_FULL_URI must be an https:// URL, or an http:// \
                     URL of this machine or of the agent of ECS or EKS",
                )
            })?
        } else {
            return Ok(None);
        };
        Ok(Some(Container {
            agent: Issuer::nearby(settings, url),
            token_file: variable("AUTHORIZATION_TOKEN_FILE").map(|text| settings.path(&text)),
            token: variable("AUTHORIZATION_TOKEN"),
        }))
    }

    pub async fn fetch(&self) -> Result<Issued> {
        let mut request = Request::get(self.agent.url());
        let token = self.token_file.as_deref().map(read_token).transpose()?;
        if let Some(token) = token.as_ref().or(self.token.as_ref()) {
            request = request.header(AUTHORIZATION, token.trim());
        }
        let document = self.agent.ask(finish(request, String::new())?).await?;
        Issued::from_json(&parse_json(&document)?, "Token")
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Instance {
    service: Issuer,
    search_timeout: Duration,
    /// Version 1 of the protocol, which has no token, is forbidden.
    needs_token: bool,
}

impl Instance {
    pub fn of(settings: &Settings<'_>) -> Result<Option<Instance>> {
        let disabled = settings.variable(&["AWS_EC2_METADATA_DISABLED"]);
        if disabled.is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            return Ok(None);
        }
        let mode = settings.value("ec2_metadata_service_endpoint_mode");
        let is_ipv6 = mode.is_some_and(|mode| mode.eq_ignore_ascii_case("ipv6"));
        let usual = if is_ipv6 { "http://[fd00:ec2::254]" } else { "http://169.254.169.254" };
        let url = settings
            .variable(&["AWS_EC2_METADATA_SERVICE_ENDPOINT", "AWS_METADATA_ENDPOINT"])
            .or_else(|| settings.value("ec2_metadata_service_endpoint"));
        let url =
            parse_endpoint(url.as_deref().unwrap_or(usual), "the instance metadata endpoint")?;
        let seconds = settings.value("metadata_service_timeout").and_then(|text| text.parse().ok());
        Ok(Some(Instance {
            service: Issuer::nearby(settings, url),
            search_timeout: seconds.map_or(SEARCH_TIMEOUT, Duration::from_secs),
            needs_token: settings.is_on("ec2_metadata_v1_disabled"),
        }))
    }

    /// `None` means that this is no instance with a role. One that `is_known` to be has an outage.
    pub async fn fetch(&self, is_known: bool) -> Result<Option<Issued>> {
        match self.search().await? {
            None if is_known => {
                Err(Error::new(ErrorKind::Unavailable, "it names no role any more"))
            }
            None => Ok(None),
            Some((role, token)) => {
                let document = self.service.ask(self.get(&role, token.as_deref())?).await?;
                Issued::from_json(&parse_json(&document)?, "Token").map(Some)
            }
        }
    }

    /// The name of the role, and the token to ask with.
    async fn search(&self) -> Result<Option<(String, Option<String>)>> {
        let put = Request::put(self.service.url_of("latest/api/token"))
            .header("x-aws-ec2-metadata-token-ttl-seconds", "21600")
            .header(CONTENT_LENGTH, "0");
        // In a container the token may never come, as its reply is allowed only one hop.
        let token = self.probe(finish(put, String::new())?).await?;
        if token.is_none() && self.needs_token {
            return Ok(None);
        }
        let roles = self.probe(self.get("", token.as_deref())?).await?;
        Ok(roles.and_then(|roles| Some((roles.lines().next()?.to_owned(), token))))
    }

    /// Other clouds answer at the same address, so any failure but throttling means "not here".
    async fn probe(&self, request: HttpRequest) -> Result<Option<String>> {
        let mut service = self.service.clone();
        service.timeout = self.search_timeout;
        match service.exchange(request).await {
            Ok(reply) if matches!(reply.status().as_u16(), 200 | 429 | 503) => {
                accept(reply).map(Some)
            }
            _ => Ok(None),
        }
    }

    fn get(&self, role: &str, token: Option<&str>) -> Result<HttpRequest> {
        let mut request = Request::get(self.service.url_of(&format!("{ROLES}{role}")));
        if let Some(token) = token {
            request = request.header("x-aws-ec2-metadata-token", token.trim());
        }
        finish(request, String::new())
    }
}
