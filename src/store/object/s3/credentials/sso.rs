//! Gets a role's keys from IAM Identity Center, with the token that `aws sso login` left.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use chrono::{DateTime, Utc};
use http::Request;
use http::header::CONTENT_TYPE;
use serde_json::{Value, json};
use url::form_urlencoded;

use super::issuer::{Issuer, finish, read_token};
use super::keys::{Issued, Keys, parse_json, parse_time};
use crate::error::{Error, ErrorKind, Result};
use crate::store::object::s3::settings::{Profile, Settings, checked_region};

/// A token is refreshed when it has less than this to live.
const REFRESH_WINDOW: Duration = Duration::from_secs(15 * 60);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Sso {
    profile: String,
    account: String,
    role: String,
    token_file: PathBuf,
    portal: Issuer,
    /// Only the token of an `sso-session` can be refreshed.
    oidc: Option<Issuer>,
}

impl Sso {
    pub fn of(settings: &Settings<'_>, profile: &Profile) -> Result<Option<Sso>> {
        if profile.get("sso_account_id").or(profile.get("sso_role_name")).is_none() {
            return Ok(None);
        }
        let name = profile.get("sso_session");
        let session = name.map(|name| settings.section("sso-session", name)).transpose()?;
        let value = |key| match (session.as_ref().and_then(|all| all.get(key)), profile.get(key)) {
            (Some(shared), Some(own)) if shared != own => {
                Err(Error::invalid(format_args!("its `{key}` differs from its `sso-session`'s")))
            }
            (shared, own) => {
                shared.or(own).ok_or_else(|| Error::invalid(format_args!("SSO needs `{key}`")))
            }
        };
        let region = checked_region(value("sso_region")?)?;
        let hash =
            digest(&SHA1_FOR_LEGACY_USE_ONLY, name.unwrap_or(value("sso_start_url")?).as_bytes());
        let hash = String::from_iter(hash.as_ref().iter().map(|byte| format!("{byte:02x}")));
        Ok(Some(Sso {
            profile: profile.name.clone(),
            account: value("sso_account_id")?.to_owned(),
            role: value("sso_role_name")?.to_owned(),
            token_file: settings.path(&format!("~/.aws/sso/cache/{hash}.json")),
            portal: Issuer::of_aws(settings, "sso", "portal.sso", &region)?,
            oidc: name
                .map(|_| Issuer::of_aws(settings, "sso_oidc", "oidc", &region))
                .transpose()?,
        }))
    }

    pub async fn fetch(&self) -> Result<Issued> {
        self.role_keys().await.map_err(|error| match error.kind() {
            ErrorKind::Unavailable => error,
            _ => {
                error.advise(format_args!("log in with `aws sso login --profile {}`", self.profile))
            }
        })
    }

    async fn role_keys(&self) -> Result<Issued> {
        let token = self.token().await?;
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("role_name", &self.role), ("account_id", &self.account)])
            .finish();
        let request = Request::get(self.portal.url_of(&format!("federation/credentials?{query}")))
            .header("x-amz-sso_bearer_token", token["accessToken"].as_str().unwrap_or(""));
        let reply = parse_json(&self.portal.ask(finish(request, String::new())?).await?)?;
        let given = &reply["roleCredentials"];
        let names = ["accessKeyId", "secretAccessKey", "sessionToken"];
        let expires = given["expiration"].as_u64().map(Duration::from_millis);
        Ok(Issued {
            keys: Keys::new(names.map(|name| given[name].as_str()))?,
            expires: expires.and_then(|since| UNIX_EPOCH.checked_add(since)),
        })
    }

    async fn token(&self) -> Result<Value> {
        let token = parse_json(&read_token(&self.token_file)?)?;
        let left = time_left(&token["expiresAt"]);
        let can_refresh = token["refreshToken"].is_string()
            && !time_left(&token["registrationExpiresAt"]).is_zero();
        if let Some(oidc) = self.oidc.as_ref().filter(|_| left < REFRESH_WINDOW && can_refresh) {
            match self.refresh(oidc, token.clone()).await {
                Err(error) if !left.is_zero() => tracing::debug!(%error, "the SSO token stays"),
                outcome => return outcome,
            }
        }
        if left.is_zero() {
            return Err(Error::new(ErrorKind::PermissionDenied, "the session has expired"));
        }
        Ok(token)
    }

    async fn refresh(&self, oidc: &Issuer, mut token: Value) -> Result<Value> {
        let mut body = json!({"grantType": "refresh_token"});
        for name in ["clientId", "clientSecret", "refreshToken"] {
            body[name] = token[name].clone();
        }
        let request = Request::post(oidc.url_of("token")).header(CONTENT_TYPE, "application/json");
        let reply = parse_json(&oidc.ask(finish(request, body.to_string())?).await?)?;
        let lifetime = reply["expiresIn"].as_u64().and_then(|seconds| u32::try_from(seconds).ok());
        let Some(lifetime) = lifetime.filter(|_| reply["accessToken"].is_string()) else {
            return Err(Error::new(ErrorKind::Io, "the reply to a refresh holds no token"));
        };
        let expires =
            DateTime::<Utc>::from(SystemTime::now() + Duration::from_secs(lifetime.into()));
        token["expiresAt"] = expires.format("%Y-%m-%dT%H:%M:%SZ").to_string().into();
        for name in
            ["accessToken", "refreshToken"].into_iter().filter(|name| reply[name].is_string())
        {
            token[name] = reply[name].clone();
        }
        // The old refresh token may be void now, so AWS's other tools need the new one.
        if let Err(cause) = replace(&self.token_file, &token) {
            tracing::warn!(%cause, "cannot save the refreshed SSO token");
        }
        Ok(token)
    }
}

/// Zero for a time that has passed or cannot be read.
fn time_left(time: &Value) -> Duration {
    let time = time.as_str().and_then(|text| parse_time(text).ok());
    time.and_then(|time| time.duration_since(SystemTime::now()).ok()).unwrap_or_default()
}

/// Replaces a file in one step, with one that only its owner can read.
fn replace(path: &Path, content: &Value) -> std::io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(content.to_string().as_bytes())?;
    file.persist(path)?;
    Ok(())
}
