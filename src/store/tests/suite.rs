//! What every store must do.

use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, future, stream};

use super::{content, names, pattern, read, recursive};
use crate::error::{Error, ErrorKind, Mark};
use crate::store::*;

const ODD_NAMES: [&str; 9] =
    ["a b", "100%", "%20", "a#1", "a+b", "why?", "né 日本", "[x]~&=;", "%2e%2e"];

type Place = (Arc<dyn Store>, String);

pub(super) struct Subject {
    store: Arc<dyn Store>,
    home: String,
    /// Another way to the same objects, for a store that cannot write.
    writer: Place,
    keeps_notes: bool,
}

impl Subject {
    pub fn new(place: Place) -> Subject {
        Subject { store: place.0.clone(), home: place.1.clone(), writer: place, keeps_notes: true }
    }

    pub fn filled_through(self, writer: Place) -> Subject {
        Subject { writer, ..self }
    }

    pub fn without_notes(self) -> Subject {
        Subject { keeps_notes: false, ..self }
    }

    pub async fn run_reads(&self) {
        self.absent_objects().await;
        self.ranges().await;
        self.versions().await;
        self.odd_keys().await;
    }

    pub async fn run(self) {
        self.run_reads().await;
        if self.store.capabilities().list {
            let mut expected = ODD_NAMES.map(|name| format!("{name}/{name}"));
            expected.sort();
            assert_eq!(names(&*self.store, &self.key("odd"), recursive()).await, expected);
        }
        if !self.store.capabilities().write {
            let refusal = self.store.put(&self.key("new"), Put::new("")).await.unwrap_err();
            return assert_eq!(refusal.kind(), ErrorKind::ReadOnly);
        }
        self.uploads().await;
        self.listings().await;
        self.long_listing().await;
        if self.store.capabilities().compare_and_swap {
            self.conditions().await;
            self.racing_updates().await;
        }
    }

    fn key(&self, name: &str) -> String {
        join(&self.home, name)
    }

    async fn fill(&self, name: &str, content: impl Into<Bytes>) -> String {
        let (store, home) = &self.writer;
        store.put(&join(home, name), Put::new(content)).await.unwrap();
        self.key(name)
    }

    async fn absent_objects(&self) {
        self.fill("there/file", "x").await;
        for name in ["nothing", "no/folder", "there", "there/file/beneath"] {
            assert_eq!(read(&*self.store, &self.key(name)).await.unwrap(), None, "{name}");
        }
        assert_eq!(read(&*self.store, "").await.unwrap(), None);
    }

    async fn ranges(&self) {
        use ByteRange::*;
        for size in [0, 1, 100] {
            let all = pattern(size);
            let key = self.fill(&format!("sized/{size}"), all.clone()).await;
            let bounded = [0..1, 10..20, 90..200, 100..101, 500..600].map(Bounded);
            for range in bounded.into_iter().chain([All, Suffix(1), Suffix(30), Suffix(1000)]) {
                let request = Get { range: range.clone(), ..Get::default() };
                let object = self.store.get(&key, request).await.unwrap().unwrap();
                let held = match object.range.clone() {
                    Some(held) => {
                        assert_eq!(held, range.within(size as u64), "{range:?} of {size}");
                        assert_eq!(object.size, Some(size as u64));
                        held.start as usize..held.end as usize
                    }
                    None => 0..size,
                };
                assert!(object.size.is_none_or(|stated| stated == size as u64));
                assert_eq!(content(object).await.unwrap(), all[held], "{range:?} of {size}");
            }
        }
    }

    async fn versions(&self) {
        let key = self.fill("changing", "first").await;
        let first = self.store.get(&key, super::part(0..2)).await.unwrap().unwrap();
        let Some(version) = first.version else { return assert_eq!(first.range, None) };
        let pinned = || Get { version: Some(version.clone()), ..super::part(2..4) };
        let again = self.store.get(&key, pinned()).await.unwrap().unwrap();
        assert_eq!(again.version.as_ref(), Some(&version));

        self.fill("changing", "the second").await;
        assert_eq!(self.store.get(&key, pinned()).await.unwrap_err().kind(), ErrorKind::Conflict);
        self.writer.0.delete(&join(&self.writer.1, "changing")).await.unwrap();
        assert_eq!(self.store.get(&key, pinned()).await.unwrap_err().kind(), ErrorKind::Conflict);
    }

    async fn odd_keys(&self) {
        for name in ODD_NAMES {
            let key = self.fill(&format!("odd/{name}/{name}"), name).await;
            assert_eq!(read(&*self.store, &key).await.unwrap().unwrap(), name.as_bytes());
        }
        for name in ["../up", "a/./b", "a//b", "a/", "a\0b"] {
            let error = read(&*self.store, &self.key(name)).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidInput, "{name}");
        }
    }

    async fn uploads(&self) {
        let (key, all) = (self.key("uploaded"), pattern(17 << 20));
        let pieces = |len| {
            let content = all.slice(..len);
            let pieces: Vec<_> =
                content.chunks(999_983).map(|piece| Ok(content.slice_ref(piece))).collect();
            stream::iter(pieces)
        };
        for len in [0, 5, 8 << 20, all.len()] {
            self.store.upload(&key, Upload::new(pieces(len))).await.unwrap();
            assert!(read(&*self.store, &key).await.unwrap().unwrap() == all[..len], "{len}");
        }
        for len in [5, 9 << 20] {
            let broken = pieces(len).chain(stream::iter([Err(Error::corrupt("the source broke"))]));
            let error = self.store.upload(&key, Upload::new(broken)).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Corrupt);
        }
        assert!(read(&*self.store, &key).await.unwrap().unwrap() == all);
        let leftovers = List { leftovers: true, ..recursive() };
        assert_eq!(names(&*self.store, &self.home, leftovers).await, [""; 0]);
    }

    async fn listings(&self) {
        for name in ["tree/.zgroup", "tree/a/0", "tree/a/deep/1", "tree/ab/0", "trees/0"] {
            self.fill(name, "abc").await;
        }
        let (store, tree) = (&*self.store, self.key("tree"));
        assert_eq!(names(store, &tree, List::default()).await, [".zgroup", "a/", "ab/"]);
        assert_eq!(names(store, &tree, recursive()).await, [".zgroup", "a/0", "a/deep/1", "ab/0"]);
        let sized: Vec<_> =
            store.list(&self.key("tree/ab"), recursive()).try_collect().await.unwrap();
        assert_eq!(sized, [Entry::object(self.key("tree/ab/0"), 3)]);
        for empty in ["tree/none", "tree/.zgroup"] {
            assert_eq!(names(store, &self.key(empty), List::default()).await, [""; 0]);
        }
        for name in ["tree/a/0", "tree/a/deep/1", "tree/a/never", "tree/ab"] {
            store.delete(&self.key(name)).await.unwrap();
        }
        assert_eq!(names(store, &tree, List::default()).await, [".zgroup", "ab/"]);
    }

    async fn long_listing(&self) {
        let expected: Vec<_> = (0..1050).map(|index| format!("{index:04}")).collect();
        let fill = async |name| _ = self.fill(&format!("many/{name}"), "").await;
        stream::iter(&expected).for_each_concurrent(32, fill).await;
        for request in [List::default(), recursive()] {
            assert_eq!(names(&*self.store, &self.key("many"), request).await, expected);
        }
    }

    async fn conditions(&self) {
        let key = self.key("guarded");
        let put = async |content: &'static str, condition| {
            let request =
                Put { condition, note: Some(format!("by {content}")), ..Put::new(content) };
            self.store.put(&key, request).await.map_err(|error| error.kind())
        };
        assert_eq!(put("one", Condition::Absent).await, Ok(()));
        assert_eq!(put("two", Condition::Absent).await, Err(ErrorKind::Conflict));
        let old = self.store.get(&key, for_update()).await.unwrap().unwrap();
        assert_eq!(old.note.as_deref(), self.keeps_notes.then_some("by one"));
        let at_old = Condition::At(old.version.unwrap());
        assert_eq!(put("two", at_old.clone()).await, Ok(()));
        assert_eq!(put("six", at_old).await, Err(ErrorKind::Conflict));
        assert_eq!(read(&*self.store, &key).await.unwrap().unwrap(), b"two");
    }

    async fn racing_updates(&self) {
        let key = self.fill("counter", "").await;
        let writers = (0..6).map(|id| tokio::spawn(append(self.store.clone(), key.clone(), id)));
        future::try_join_all(writers).await.unwrap();
        let mut found = read(&*self.store, &key).await.unwrap().unwrap();
        found.sort();
        assert_eq!(found, (0..30).collect::<Vec<u8>>());
    }
}

fn for_update() -> Get {
    Get { for_update: true, ..Get::default() }
}

/// Adds five bytes of its own to an object, one at a time.
async fn append(store: Arc<dyn Store>, key: String, id: u8) {
    for byte in id * 5..id * 5 + 5 {
        // MinIO hangs up after it refuses a put, which can fail the next request too.
        while let Err(error) = add(&*store, &key, byte).await {
            let may_pass = matches!(error.kind(), ErrorKind::Conflict | ErrorKind::Unavailable);
            assert!(may_pass && !error.is(Mark::Unreachable), "{error}");
        }
    }
}

async fn add(store: &dyn Store, key: &str, byte: u8) -> Result<(), Error> {
    let old = store.get(key, for_update()).await?.unwrap();
    let condition = Condition::At(old.version.clone().unwrap());
    let old = content(old).await?;
    if old.contains(&byte) {
        return Ok(());
    }
    store.put(key, Put { condition, ..Put::new([old, vec![byte]].concat()) }).await
}
