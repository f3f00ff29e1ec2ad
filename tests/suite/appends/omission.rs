//! A store that undoes one step of the protocol, as if the code had left that step out.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use hyperslab::store::{
    BoxFuture, BoxStream, Capabilities, Condition, Entry, Get, List, MemoryStore, Object, Put,
    Store,
};
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::MISSING;
use crate::workers::scripted::Scripted;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Omission {
    /// The ledger is put whatever its version.
    SwapOfLedger,
    /// Its counter is not raised.
    Counter,
    /// It is not read again after the shapes.
    SecondRead,
    /// A claim is published before it is committed.
    Commit,
    /// Abandoned labels are not listed.
    AbandonedLabels,
    /// A variable that was left out is not written.
    MissingValues,
    /// Consolidated metadata is put whatever its version, so that a length may be lowered.
    SwapOfConsolidated,
    /// Other changes of metadata do not read the ledger.
    LedgerForOthers,
    /// The coordinate grows before the other arrays.
    CoordinateLast,
    /// Claims are dropped before consolidated metadata has their rows.
    DropLast,
}

/// One process's view of the store.
#[derive(Clone)]
pub struct Omitting {
    pub store: Scripted,
    pub omission: Option<Omission>,
    /// Whether the process appends.
    pub appends: bool,
    /// The ledger as the process last read it for a swap.
    pub remembered: MemoryStore,
    /// Is told of each put of anything but a chunk.
    pub changed: Arc<Notify>,
}

fn is_ledger(key: &str) -> bool {
    key.ends_with(".hyperslab-appends")
}

/// The dataset's folder, the array's name and its length, if this is the put of an array's document.
fn grown<'a>(key: &'a str, request: &Put) -> Option<(&'a str, &'a str, u64)> {
    let (folder, array) = key.rsplit_once('/')?.0.rsplit_once('/')?;
    let document: Value = serde_json::from_slice(&request.content).ok()?;
    Some((folder, array, document["shape"][0].as_u64().filter(|&len| len > 0 && array != "x")?))
}

impl Omitting {
    /// Changes a document at once, past the script.
    async fn edit(&self, key: &str, change: impl FnOnce(&mut Value)) {
        let mut document = self.store.json(key).await;
        let old = document.clone();
        change(&mut document);
        if document != old {
            self.store.set(key, &document.to_string()).await;
            self.changed.notify_one();
        }
    }

    async fn put_out_of_order(&self, key: &str, request: Put) -> hyperslab::Result<()> {
        match (self.omission, grown(key, &request).filter(|_| self.appends)) {
            (Some(Omission::CoordinateLast), Some((_, array, len))) if array != "time" => {
                let raise = |time: &mut Value| {
                    time["shape"][0] = json!(time["shape"][0].as_u64().max(Some(len)));
                };
                self.edit(&key.replace(array, "time"), raise).await;
                self.store.put(key, request).await
            }
            (Some(Omission::DropLast), Some((folder, "time", len))) => {
                self.store.put(key, request).await?;
                let drop_claims = |ledger: &mut Value| {
                    let is_hidden = |claim: &Value| claim["start"].as_u64() >= Some(len);
                    ledger["claims"].as_array_mut().unwrap().retain(is_hidden);
                    ledger["counter"] = json!(ledger["counter"].as_u64().unwrap() + 1);
                };
                self.edit(&format!("{folder}/time/.hyperslab-appends"), drop_claims).await;
                Ok(())
            }
            _ => self.store.put(key, request).await,
        }
    }

    async fn remember(&self, key: &str, mut object: Object) -> hyperslab::Result<Object> {
        let content = Bytes::from(object.body.try_collect::<Vec<_>>().await?.concat());
        self.remembered.put(key, Put::new(content.clone())).await?;
        object.body = stream::iter([Ok(content)]).boxed();
        Ok(object)
    }

    fn edit_ledger(&self, content: &Bytes) -> Bytes {
        let mut ledger: Value = serde_json::from_slice(content).unwrap();
        match self.omission {
            Some(Omission::Counter) => ledger["counter"] = json!(0),
            Some(Omission::AbandonedLabels) => ledger["abandoned"] = json!([]),
            Some(Omission::Commit) => {
                let claims = ledger["claims"].as_array_mut().unwrap();
                claims.iter_mut().for_each(|claim| claim["state"] = json!("complete"));
            }
            _ => return content.clone(),
        }
        ledger.to_string().into()
    }
}

impl Store for Omitting {
    fn get<'a>(&'a self, key: &'a str, request: Get) -> BoxFuture<'a, Option<Object>> {
        match self.omission.filter(|_| is_ledger(key)) {
            Some(Omission::LedgerForOthers) if !self.appends => Box::pin(async { Ok(None) }),
            Some(Omission::SecondRead) if self.appends => Box::pin(async move {
                if !request.for_update
                    && let Some(old) = self.remembered.get(key, request.clone()).await?
                {
                    self.remembered.delete(key).await?;
                    return Ok(Some(old));
                }
                match (request.for_update, self.store.get(key, request).await?) {
                    (true, Some(object)) => self.remember(key, object).await.map(Some),
                    (_, found) => Ok(found),
                }
            }),
            _ => self.store.get(key, request),
        }
    }

    fn put<'a>(&'a self, key: &'a str, mut request: Put) -> BoxFuture<'a, ()> {
        let is_consolidated =
            ["data/.zmetadata", "data/zarr.json"].iter().any(|end| key.ends_with(end));
        match self.omission {
            Some(Omission::SwapOfLedger) if is_ledger(key) => request.condition = Condition::Always,
            Some(Omission::SwapOfConsolidated) if is_consolidated => {
                request.condition = Condition::Always;
            }
            Some(Omission::MissingValues) if request.content[..] == MISSING.to_le_bytes() => {
                return Box::pin(async { Ok(()) });
            }
            Some(_) if is_ledger(key) => request.content = self.edit_ledger(&request.content),
            _ => {}
        }
        Box::pin(async move {
            let outcome = async {
                if is_ledger(key) {
                    self.remembered.delete(key).await?;
                }
                self.put_out_of_order(key, request).await
            };
            let outcome = outcome.await;
            if !key.ends_with(|last: char| last.is_ascii_digit()) {
                self.changed.notify_one();
            }
            outcome
        })
    }

    fn delete<'a>(&'a self, key: &'a str) -> BoxFuture<'a, ()> {
        self.store.delete(key)
    }

    fn list<'a>(&'a self, folder: &'a str, request: List) -> BoxStream<'a, Entry> {
        self.store.list(folder, request)
    }

    fn capabilities(&self) -> Capabilities {
        self.store.capabilities()
    }
}

impl fmt::Debug for Omitting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.store.fmt(f)
    }
}
