//! A store in memory that logs its reads, and can meddle with them.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use hyperslab::Location;
use hyperslab::store::{
    BoxFuture, BoxStream, ByteRange, Capabilities, Entry, Get, List, MemoryStore, Object, Put,
    Store, Upload,
};

#[derive(Debug, Default)]
pub struct Watched {
    pub inner: MemoryStore,
    pub habits: Mutex<Habits>,
    /// Each key that was asked for, with the number of bytes sent.
    log: Mutex<Vec<(String, u64)>>,
}

#[derive(Debug, Default)]
pub struct Habits {
    pub ignores_ranges: bool,
    pub hides_versions: bool,
    /// Every content gets the version that HTTP gives to an ETag under two seconds old.
    pub is_unsettled: bool,
    pub cannot_list: bool,
    /// Every range after the first is answered as if the object ended one byte after its start.
    pub cuts_ranges: bool,
    /// Replaces the object just before the logged request with this number.
    pub replace: Option<(usize, Vec<u8>)>,
    /// The logged request with this number takes an hour, and the others 30 ms.
    pub straggler: Option<usize>,
}

impl Watched {
    pub fn at(self: &Arc<Self>, path: &str) -> Location {
        Location::in_store(self.clone(), path)
    }

    pub fn take_log(&self) -> Vec<(String, u64)> {
        std::mem::take(&mut self.log.lock().unwrap())
    }

    pub async fn set(&self, key: &str, content: impl AsRef<[u8]>) {
        self.inner.put(key, Put::new(content.as_ref().to_vec())).await.unwrap();
    }

    pub async fn content(&self, key: &str) -> Option<Vec<u8>> {
        let object = self.inner.get(key, Get::default()).await.unwrap()?;
        Some(futures::TryStreamExt::try_collect::<Vec<_>>(object.body).await.unwrap().concat())
    }
}

impl Store for Watched {
    fn get<'a>(&'a self, key: &'a str, mut request: Get) -> BoxFuture<'a, Option<Object>> {
        Box::pin(async move {
            let (number, replacement, straggler) = {
                let (mut log, mut habits) = (self.log.lock().unwrap(), self.habits.lock().unwrap());
                let number = log.len();
                log.push((key.to_owned(), 0));
                request.version.take_if(|_| habits.is_unsettled);
                if habits.ignores_ranges {
                    request.range = ByteRange::All;
                }
                (number, habits.replace.take_if(|(at, _)| *at == number), habits.straggler)
            };
            if let Some((_, content)) = replacement {
                self.set(key, content).await;
            }
            if let Some(slow) = straggler {
                tokio::time::sleep(Duration::from_millis(if slow == number {
                    3_600_000
                } else {
                    30
                }))
                .await;
            }
            let range = request.range.clone();
            let Some(mut object) = self.inner.get(key, request).await? else { return Ok(None) };
            let sent = range.within(object.size.unwrap());
            self.log.lock().unwrap()[number].1 = sent.end - sent.start;
            if self.habits.lock().unwrap().cuts_ranges && sent.start > 0 {
                (object.range, object.size) =
                    (Some(sent.start..sent.start + 1), Some(sent.start + 1));
                object.body = Object::from_bytes(vec![0]).body;
            }
            if self.habits.lock().unwrap().is_unsettled {
                object.version = Some(hyperslab::store::Version::new("W/unsettled 1"));
            }
            object.version.take_if(|_| self.habits.lock().unwrap().hides_versions);
            Ok(Some(object))
        })
    }

    fn put<'a>(&'a self, key: &'a str, request: Put) -> BoxFuture<'a, ()> {
        self.inner.put(key, request)
    }

    fn upload<'a>(&'a self, key: &'a str, request: Upload<'a>) -> BoxFuture<'a, ()> {
        self.inner.upload(key, request)
    }

    fn delete<'a>(&'a self, key: &'a str) -> BoxFuture<'a, ()> {
        self.inner.delete(key)
    }

    fn list<'a>(&'a self, folder: &'a str, request: List) -> BoxStream<'a, Entry> {
        self.log.lock().unwrap().push((format!("{folder}/"), 0));
        self.inner.list(folder, request)
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = self.inner.capabilities();
        capabilities.list = !self.habits.lock().unwrap().cannot_list;
        capabilities
    }
}
