//! A store in memory that misbehaves as a script tells it. Its versions are content hashes.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{FutureExt, StreamExt, TryStreamExt, future, stream};
use hyperslab::store::{
    BoxFuture, BoxStream, Capabilities, Condition, Entry, Get, List, MemoryStore, Object, Put,
    Store,
};
use hyperslab::{Error, ErrorKind, Location, Result};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::layout::{formatted, is_v2, spelled};

/// What becomes of one call.
pub enum Act {
    Pass,
    /// Takes these times to arrive, and to come back.
    Delay(Duration, Duration),
    /// Fails and has no effect.
    Fail(ErrorKind),
    /// Has its effect, and then reports a failure.
    LoseReply(ErrorKind),
    /// Never answers, and has its effect after this long.
    Late(Duration),
    /// Never answers.
    Hang,
    /// Lets something else happen first.
    After(future::BoxFuture<'static, ()>),
    /// Has its effect, lets something else happen, and then reports a lost reply.
    LoseReplyAfter(future::BoxFuture<'static, ()>),
    /// Sends a body through this.
    Body(fn(Bytes) -> BoxStream<'static, Bytes>),
}

/// A promise of the `Store` trait that the store does not keep.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    IgnoresConditions,
    DropsNotes,
    /// It ignores conditions, and says so.
    CannotSwap,
}

/// Calls are spelled like `put a/.zarray`.
type Script = Box<dyn FnMut(&str) -> Act + Send>;

#[derive(Clone, Default)]
pub struct Scripted {
    pub content: MemoryStore,
    flaw: Option<Flaw>,
    script: Arc<Mutex<Option<Script>>>,
    calls: Arc<Mutex<Vec<String>>>,
}

impl Scripted {
    pub fn with_flaw(flaw: Option<Flaw>) -> Scripted {
        Scripted { flaw, ..Scripted::default() }
    }

    pub fn at(&self, path: &str) -> Location {
        formatted(Location::in_store(Arc::new(self.clone()), path))
    }

    /// The same content, past the script.
    pub fn aside(&self, path: &str) -> Location {
        formatted(Location::in_store(Arc::new(self.content.clone()), path))
    }

    /// Replaces the script, and starts to count calls anew.
    pub fn play(&self, script: impl FnMut(&str) -> Act + Send + 'static) {
        *self.script.lock() = Some(Box::new(script));
        self.calls.lock().clear();
    }

    /// Plays these acts, one for each call that starts with `call`. All else passes.
    pub fn on(
        &self,
        call: &'static str,
        acts: impl IntoIterator<Item = Act, IntoIter: Send + 'static>,
    ) {
        let (mut acts, call) = (acts.into_iter(), spelled(call));
        self.play(move |made| {
            made.starts_with(&call).then(|| acts.next()).flatten().unwrap_or(Act::Pass)
        });
    }

    /// Fails every call that starts with `call`.
    pub fn break_on(&self, call: &'static str, kind: ErrorKind) {
        self.on(call, std::iter::repeat_with(move || Act::Fail(kind)));
    }

    pub fn mend(&self) {
        self.play(|_| Act::Pass);
    }

    pub fn count(&self, call: &str) -> usize {
        let call = spelled(call);
        self.calls.lock().iter().filter(|made| made.starts_with(&call)).count()
    }

    pub async fn keys(&self, folder: &str) -> Vec<String> {
        let mut request = List::default();
        request.recursive = true;
        self.content.list(folder, request).map_ok(|entry| entry.key).try_collect().await.unwrap()
    }

    pub async fn set(&self, key: &str, content: &str) {
        self.content.put(&spelled(key), Put::new(content.to_owned())).await.unwrap();
    }

    /// Writes a group without consolidated metadata, as another tool would.
    pub async fn set_group(&self, folder: &str, attributes: &str) {
        if is_v2() {
            self.content.delete(&format!("{folder}/.zmetadata")).await.unwrap();
            self.set(&format!("{folder}/.zgroup"), r#"{"zarr_format": 2}"#).await;
            return self.set(&format!("{folder}/.zattrs"), attributes).await;
        }
        let group =
            format!(r#"{{"zarr_format": 3, "node_type": "group", "attributes": {attributes}}}"#);
        self.set(&format!("{folder}/zarr.json"), &group).await;
    }

    pub async fn json(&self, key: &str) -> Value {
        let object = self.content.get(&spelled(key), Get::default()).await.unwrap().unwrap();
        serde_json::from_slice(&whole(object.body).await).unwrap()
    }

    /// Whether a group's consolidated metadata holds exactly the documents that lie beneath it.
    pub async fn is_true(&self, group: &str) -> bool {
        let mut documents = BTreeMap::new();
        if !is_v2() {
            let keys = self.keys(group).await;
            for path in
                keys.iter().filter_map(|key| key[group.len() + 1..].strip_suffix("/zarr.json"))
            {
                let mut node = self.json(&format!("{group}/{path}/zarr.json")).await;
                if node["node_type"] == "group" {
                    node["consolidated_metadata"] =
                        json!({"kind": "inline", "must_understand": false, "metadata": {}});
                }
                documents.insert(path.to_owned(), node);
            }
            let root = self.json(&format!("{group}/zarr.json")).await;
            return root["consolidated_metadata"]["metadata"] == Value::from_iter(documents);
        }
        for key in self.keys(group).await {
            if [".zarray", ".zgroup", ".zattrs"].iter().any(|name| key.ends_with(name)) {
                documents.insert(key[group.len() + 1..].to_owned(), self.json(&key).await);
            }
        }
        self.json(&format!("{group}/.zmetadata")).await["metadata"] == Value::from_iter(documents)
    }

    fn act(&self, method: &str, key: &str) -> Act {
        let call = format!("{method} {key}");
        let act = self.script.lock().as_mut().map_or(Act::Pass, |script| script(&call));
        self.calls.lock().push(call);
        act
    }
}

async fn whole(body: BoxStream<'static, Bytes>) -> Bytes {
    body.try_collect::<Vec<_>>().await.unwrap().concat().into()
}

async fn perform<T: Send + 'static>(
    act: Act,
    effect: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let failure = |kind| Err(Error::new(kind, "a scripted failure"));
    match act {
        Act::Pass | Act::Body(_) => effect.await,
        Act::Delay(there, back) => {
            sleep(there).await;
            let reply = effect.await;
            sleep(back).await;
            reply
        }
        Act::Fail(kind) => failure(kind),
        Act::LoseReply(kind) => effect.await.and(failure(kind)),
        Act::Late(delay) => {
            tokio::spawn(sleep(delay).then(|()| effect));
            future::pending().await
        }
        Act::Hang => future::pending().await,
        Act::After(other) => other.then(|()| effect).await,
        Act::LoseReplyAfter(other) => {
            effect.await?;
            other.await;
            failure(ErrorKind::Unavailable)
        }
    }
}

impl Store for Scripted {
    fn get<'a>(&'a self, key: &'a str, request: Get) -> BoxFuture<'a, Option<Object>> {
        let (act, content, key) = (self.act("get", key), self.content.clone(), key.to_owned());
        let send = if let Act::Body(send) = act { Some(send) } else { None };
        Box::pin(perform(act, async move {
            let Some(mut object) = content.get(&key, request).await? else { return Ok(None) };
            if let Some(send) = send {
                object.body = send(whole(object.body).await);
            }
            Ok(Some(object))
        }))
    }

    fn put<'a>(&'a self, key: &'a str, mut request: Put) -> BoxFuture<'a, ()> {
        match self.flaw {
            Some(Flaw::DropsNotes) => request.note = None,
            Some(_) => request.condition = Condition::Always,
            None => {}
        }
        let (act, content, key) = (self.act("put", key), self.content.clone(), key.to_owned());
        Box::pin(perform(act, async move { content.put(&key, request).await }))
    }

    fn delete<'a>(&'a self, key: &'a str) -> BoxFuture<'a, ()> {
        let (act, content, key) = (self.act("delete", key), self.content.clone(), key.to_owned());
        Box::pin(perform(act, async move { content.delete(&key).await }))
    }

    fn list<'a>(&'a self, folder: &'a str, request: List) -> BoxStream<'a, Entry> {
        let (act, content, key) =
            (self.act("list", folder), self.content.clone(), folder.to_owned());
        let entries = async move { Ok(content.list(&key, request).collect::<Vec<_>>().await) };
        stream::once(perform(act, entries)).map_ok(stream::iter).try_flatten().boxed()
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = self.content.capabilities();
        capabilities.compare_and_swap = self.flaw != Some(Flaw::CannotSwap);
        capabilities
    }
}

impl fmt::Debug for Scripted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.content.fmt(f)
    }
}

/// Delays every call at random, so that concurrent callers interleave.
pub fn jitter(seed: u64) -> impl FnMut(&str) -> Act + Send {
    let mut rng = fastrand::Rng::with_seed(seed);
    move |_| Act::Delay(millis(rng.u64(..20)), millis(rng.u64(..20)))
}

/// The latest that a put lands, well after its timeout.
pub const LATEST: Duration = Duration::from_secs(3);

/// Makes one of these percentages of the calls fail in some way, and delays the others.
pub fn weather(mut rng: fastrand::Rng, troubles: [u32; 3]) -> impl FnMut(&str) -> Act + Send {
    let trouble = troubles[rng.usize(..3)];
    move |call| {
        if rng.u32(..100) >= trouble {
            let longest = if rng.u32(..10) == 0 { 300 } else { 15 };
            return Act::Delay(millis(rng.u64(..longest)), millis(rng.u64(..15)));
        }
        match rng.u32(..4) {
            0 if call.starts_with("put") => Act::LoseReply(ErrorKind::Unavailable),
            // A proxy that repeats a put which was applied is answered with 412.
            1 if call.starts_with("put") => Act::LoseReply(ErrorKind::Conflict),
            2 if call.starts_with("put") => Act::Late(LATEST.mul_f64(rng.f64())),
            _ => Act::Fail(ErrorKind::Unavailable),
        }
    }
}

pub fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}
