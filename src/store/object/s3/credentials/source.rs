//! A source of credentials, and one fetch from it.

use std::path::PathBuf;
use std::time::Duration;

use super::keys::{Issued, Keys};
use super::machine::{Container, Instance};
use super::process::Process;
use super::sso::Sso;
use super::sts::Role;
use crate::error::{Error, ErrorKind, Mark, Result};
use crate::remedy;

/// The pauses between attempts. The engine goes on from there, but it cannot repeat an upload.
const PAUSES: [u64; 4] = [100, 400, 1600, 3200];
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// All that a fetch depends on, so that equal sources can share their credentials.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Source {
    Keys(Keys),
    /// A role, and the source of the keys that assume it.
    Role(Role, Box<Source>),
    /// A role, and the file of the token that assumes it.
    WebIdentity(Role, PathBuf),
    Sso(Box<Sso>),
    Process(Process),
    Container(Container),
    Instance(Instance),
}

impl Source {
    /// Fetches credentials, and tries again if it is throttled. It may block its thread.
    pub async fn fetch(&self, is_renewal: bool) -> Result<Issued> {
        let mut pauses = PAUSES.map(Duration::from_millis).into_iter();
        loop {
            let error = match self.fetch_once(is_renewal).await {
                Err(error) if error.kind() == ErrorKind::Unavailable => error,
                outcome => {
                    return outcome.map_err(|error| error.with_kind(ErrorKind::PermissionDenied));
                }
            };
            let spread = |pause: Duration| pause.mul_f64(0.5 + fastrand::f64() / 2.0);
            match pauses.next().map(|pause| error.wait().unwrap_or(spread(pause))) {
                Some(pause) if pause <= LONGEST_WAIT && !error.is(Mark::Unreachable) => {
                    tokio::time::sleep(pause).await;
                }
                _ => return Err(error),
            }
        }
    }

    async fn fetch_once(&self, is_renewal: bool) -> Result<Issued> {
        let (issuer, outcome) = match self {
            Source::Keys(keys) => return Ok(Issued { keys: keys.clone(), expires: None }),
            Source::Role(role, source) => {
                let keys = Box::pin(source.fetch_once(is_renewal)).await?.keys;
                (format!("for `{}` from STS", role.arn), role.assume(keys).await)
            }
            Source::WebIdentity(role, file) => {
                (format!("for `{}` from STS", role.arn), role.assume_with_token(file).await)
            }
            Source::Sso(sso) => ("from SSO".into(), sso.fetch().await),
            Source::Process(process) => {
                (format!("from the `credential_process` of `{}`", process.profile), process.run())
            }
            Source::Container(container) => {
                ("from the container's agent".into(), container.fetch().await)
            }
            Source::Instance(instance) => {
                let outcome = instance.fetch(is_renewal).await.transpose();
                ("from instance metadata".into(), outcome.ok_or_else(no_credentials)?)
            }
        };
        outcome.map_err(|error| error.context(format_args!("cannot get AWS credentials {issuer}")))
    }
}

pub(super) fn no_credentials() -> Error {
    Error::new(ErrorKind::PermissionDenied, "found no AWS credentials").advise(format_args!(
        "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE; \
         to read a public bucket anonymously, set {}",
        remedy::option("anonymous=true")
    ))
}
