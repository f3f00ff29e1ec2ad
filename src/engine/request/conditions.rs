//! Finds out whether a service honours the conditions of writes, as some only seem to.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::time::timeout;

use super::client::{Conditions, StoreClient};
use crate::engine::warnings::warn;
use crate::error::{Error, ErrorKind, Result};
use crate::remedy;
use crate::store::{Condition, Get, PerProcess, Put, scratch_key, split};

/// What the process knows of one bucket.
#[derive(Default)]
struct Findings {
    conditions: OnceLock<Conditions>,
    probing: tokio::sync::Mutex<()>,
    warned: OnceLock<()>,
}

fn findings(url: &str) -> Arc<Findings> {
    static ALL: PerProcess<Mutex<HashMap<String, Arc<Findings>>>> = PerProcess::new();
    ALL.get_or_init(Mutex::default).lock().entry(url.to_owned()).or_default().clone()
}

impl StoreClient {
    /// Makes one attempt at a put that has a condition.
    pub async fn put_guarded(&self, key: &str, beneath: Option<&str>, request: Put) -> Result<()> {
        self.check_writable(key)?;
        self.check_conditions(split(key).0).await?;
        self.put_once(key, beneath, request).await
    }

    /// Comes before a guarded write in `folder`. Where the guard is ignored, it warns once, or fails
    /// under the option `require_conditions`.
    async fn check_conditions(&self, folder: &str) -> Result<()> {
        let Some((Conditions::Ignored, url)) = self.conditions(folder).await? else {
            return Ok(());
        };
        if self.policy.require_conditions {
            let option = remedy::switch("require_conditions");
            return Err(ignored(&url).context(format_args!("{option} forbids this write")));
        }
        findings(&url).warned.get_or_init(|| warn(&ignored(&url)));
        Ok(())
    }

    /// Comes before a step in `folder` that cannot be undone, and that a guarded write must follow.
    pub async fn check_conditions_ahead(&self, folder: &str) -> Result<()> {
        match self.conditions(folder).await? {
            Some((Conditions::Unsupported, url)) => Err(unsupported(&url)),
            _ => self.check_conditions(folder).await,
        }
    }

    /// Refuses work that exists to be shared by many writers, unless their guards hold.
    pub async fn require_conditions(&self, folder: &str, work: &str) -> Result<()> {
        let error = match self.conditions(folder).await? {
            Some((Conditions::Ignored, url)) => ignored(&url),
            Some((Conditions::Unsupported, url)) => unsupported(&url),
            _ => return Ok(()),
        };
        Err(error.context(format_args!("cannot {work}")).at(self.describe(folder)))
    }

    /// The verdict on a custom endpoint, with its URL. `None` means that none is needed.
    async fn conditions(&self, folder: &str) -> Result<Option<(Conditions, String)>> {
        if self.policy.single_writer || self.conditions.get() == Some(&Conditions::Hold) {
            return Ok(None);
        }
        let Some(url) = self.store.custom_url() else {
            _ = self.conditions.set(Conditions::Hold);
            return Ok(None);
        };
        let findings = findings(&url);
        // One probe serves all who wait, but one that hangs is passed.
        let _probing = timeout(self.policy.timeout, findings.probing.lock()).await;
        let found = match self.conditions.get().or(findings.conditions.get()) {
            Some(found) => *found,
            None => match Box::pin(self.probe(folder)).await {
                Ok(found) => *findings.conditions.get_or_init(|| found),
                Err(error) if error.kind() == ErrorKind::Unavailable => return Err(error),
                // These credentials may not write a scratch key, though others might.
                Err(_) => Conditions::Hold,
            },
        };
        Ok(Some((*self.conditions.get_or_init(|| found), url)))
    }

    /// The scratch key lies in the folder that is written to, since permissions often go by prefix.
    async fn probe(&self, folder: &str) -> Result<Conditions> {
        // Another process that deletes the folder meanwhile could mislead one round.
        for _ in 0..2 {
            let scratch = scratch_key(folder);
            self.put_scratch(&scratch, 0, Condition::Always).await?;
            let is_ignored = self.takes_unmet_conditions(&scratch).await;
            _ = self.delete(&scratch).await;
            match is_ignored {
                Ok(true) => {}
                Ok(false) => return Ok(Conditions::Hold),
                Err(error) if error.kind() == ErrorKind::Unsupported => {
                    return Ok(Conditions::Unsupported);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(Conditions::Ignored)
    }

    async fn takes_unmet_conditions(&self, key: &str) -> Result<bool> {
        if self.put_scratch(key, 1, Condition::Absent).await? {
            return Ok(true);
        }
        let current = self.get(key, Get { for_update: true, ..Get::default() }, 1 << 10).await?;
        let version = current.and_then(|current| current.pin());
        let at = Condition::At(version.ok_or_else(|| Error::corrupt("it has no version"))?);
        // The first put makes the version stale. It conflicts only if its reply was lost.
        Ok(self.put_scratch(key, 2, at.clone()).await? && self.put_scratch(key, 3, at).await?)
    }

    /// Says whether the put was taken. Each step has a length of its own, and so a version.
    async fn put_scratch(&self, key: &str, step: usize, condition: Condition) -> Result<bool> {
        let request = Put { condition, ..Put::new(Bytes::from(vec![b'.'; step + 1])) };
        match self.retrying(key, || self.put_once(key, None, request.clone())).await {
            Err(error) if error.kind() == ErrorKind::Conflict => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }
}

fn ignored(url: &str) -> Error {
    let error = Error::unsupported(format_args!(
        "{url} ignores the conditions of writes, so writers can undo each other's changes"
    ));
    match url.contains("storage.googleapis.com") {
        true => error.advise("use a gs:// URL, where they hold").advise(remedy::single_writer()),
        false => error.advise(remedy::single_writer()),
    }
}

fn unsupported(url: &str) -> Error {
    Error::unsupported(format_args!("{url} takes no conditional writes"))
        .advise(remedy::single_writer())
}

#[test]
fn only_googles_endpoint_is_told_of_its_own_scheme() {
    assert!(ignored("https://storage.googleapis.com/bucket").to_string().contains("gs://"));
    assert!(!ignored("https://ceph.example.org/bucket").to_string().contains("gs://"));
}
