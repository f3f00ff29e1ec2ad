//! Requests to the services that issue credentials.

use std::path::{Path, PathBuf};
use std::time::Duration;

use http::{Response, request};
use object_store::client::HttpRequest;
use url::Url;

use crate::error::{Error, ErrorKind, Result};
use crate::store::net;
use crate::store::object::configuration::{is_plain_name, parse_endpoint};
use crate::store::object::s3::endpoints;
use crate::store::object::s3::settings::Settings;

const TIMEOUT: Duration = Duration::from_secs(20);

/// STS gives these with a 400.
const PASSING: [&str; 4] =
    ["Throttling", "ThrottlingException", "RequestLimitExceeded", "IDPCommunicationError"];

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Issuer {
    url: Url,
    use_proxy: bool,
    ca_bundle: Option<PathBuf>,
    pub timeout: Duration,
}

impl Issuer {
    /// A service of AWS, by its name in settings and by the start of its host's name.
    pub fn of_aws(settings: &Settings<'_>, name: &str, host: &str, region: &str) -> Result<Issuer> {
        let url = match settings.endpoint(name, &[])? {
            Some(url) => url,
            None => {
                let host = endpoints::host(host, region, settings.is_on("use_fips_endpoint"))?;
                parse_endpoint(&format!("https://{host}"), "the service's endpoint")?
            }
        };
        Ok(Issuer { use_proxy: !net::is_loopback(&url), ..Issuer::nearby(settings, url) })
    }

    /// A service that this machine reaches without a proxy.
    pub fn nearby(settings: &Settings<'_>, url: Url) -> Issuer {
        Issuer { url, use_proxy: false, ca_bundle: settings.ca_bundle(), timeout: TIMEOUT }
    }

    pub fn url(&self) -> &str {
        self.url.as_str()
    }

    pub fn url_of(&self, path: &str) -> String {
        format!("{}/{path}", self.url().trim_end_matches('/'))
    }

    /// Makes one attempt, and gives the reply whatever its status.
    pub async fn exchange(&self, request: HttpRequest) -> Result<Response<String>> {
        let client = net::HttpClient::new(self.use_proxy).trusting(self.ca_bundle.clone());
        let exchange = async {
            let (head, body) = client.send(request).await?.into_parts();
            let body = String::from_utf8_lossy(&net::short_body(body).await?).into_owned();
            Ok(Response::from_parts(head, body))
        };
        let silent = |_| Err(Error::unreachable("no reply"));
        tokio::time::timeout(self.timeout, exchange).await.unwrap_or_else(silent)
    }

    /// Makes one attempt, and gives the body of a success.
    pub async fn ask(&self, request: HttpRequest) -> Result<String> {
        accept(self.exchange(request).await?)
    }
}

pub(super) fn finish(request: request::Builder, body: String) -> Result<HttpRequest> {
    request.body(body.into()).map_err(|_| {
        Error::invalid("a token or a name holds a character that a request cannot carry")
    })
}

/// The body of a success. Of a refusal only the code is shown, since the rest may quote a secret.
pub(super) fn accept(reply: Response<String>) -> Result<String> {
    if reply.status().is_success() {
        return Ok(reply.into_body());
    }
    let refusal = net::status_error(reply.status());
    // It is made anew to lose its mark, since an issuer's 403 says nothing of any key.
    let mut error = Error::new(refusal.kind(), refusal);
    if let Some(code) = element(reply.body(), "Code").filter(|code| is_plain_name(code)) {
        let kind = if PASSING.contains(&code) { ErrorKind::Unavailable } else { error.kind() };
        error = Error::new(kind, format_args!("{error} ({code})"));
    }
    Err(net::with_retry_after(error, reply.headers()))
}

/// The text of an XML element that holds no markup.
pub(super) fn element<'a>(document: &'a str, name: &str) -> Option<&'a str> {
    Some(document.split_once(&format!("<{name}>"))?.1.split_once('<')?.0.trim())
}

/// Reads a file that holds a token. It is read for each fetch, since tokens are rotated.
pub(super) fn read_token(path: &Path) -> Result<String> {
    let text = std::fs::read_to_string(path)
        .map_err(|cause| Error::io(format_args!("read {}", path.display()), &cause))?;
    Ok(text.trim().to_owned())
}
