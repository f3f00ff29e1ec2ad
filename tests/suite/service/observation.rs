//! Spans and counters.

use std::collections::BTreeSet;
use std::sync::Arc;

use hyperslab::store::{Put, Store};
use hyperslab::{Array, Engine, ErrorKind, Group, Location};
use parking_lot::Mutex;
use tracing::span::{Attributes, Id};
use tracing::{Subscriber, field::Field};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::{LookupSpan, Registry};

use super::support::{Fate, Watched, counting, rows, settle};
use crate::process::ran_in_own_process;

/// Notes each span about a place with `traced` in it: its ancestry, and its fields from there on.
#[derive(Clone, Default)]
struct Spans(Arc<Mutex<BTreeSet<String>>>);

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Spans {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let mut words: Vec<String> =
            context.span_scope(id).unwrap().from_root().map(|span| span.name().into()).collect();
        attributes.record(&mut |_: &Field, value: &dyn std::fmt::Debug| {
            let text = format!("{value:?}").replace('"', "").replace('\\', "/");
            words.push(text[text.find("traced").unwrap_or(0)..].to_owned());
        });
        if words.iter().any(|word| word.starts_with("traced")) {
            self.0.lock().insert(words.join(" "));
        }
    }
}

#[tokio::test]
async fn spans_cover_open_read_write_and_each_request() {
    // Worker threads make spans too, so the subscriber must be the global one.
    if ran_in_own_process() {
        return;
    }
    let spans = Spans::default();
    tracing::subscriber::set_global_default(Registry::default().with(spans.clone())).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let remote = Watched::new().at("traced", &Engine::builder().build().unwrap());
    for place in [remote, Location::from(folder.path().join("traced"))] {
        let group = Group::create(&place).await.unwrap();
        let model = rows(Watched::new().at("a", &Engine::builder().build().unwrap()), 2, 4).await;
        Array::builder_like(&model).create_in(&group, "a").await.unwrap();
        spans.0.lock().clear();

        let array = Group::open(&place).await.unwrap().array("a").await.unwrap();
        array.write(.., counting([2, 4], 0)).await.unwrap();
        array.read(..).await.unwrap();
        let seen = spans.0.lock().clone();
        for expected in [
            "open traced",
            "open request get traced/.zgroup",
            "open traced/a",
            "open request get traced/a/.zarray",
            "write traced/a",
            "write request put traced/a/0.0",
            "write request put traced/a/1.0",
            "read traced/a",
            "read request get traced/a/0.0",
            "read request get traced/a/1.0",
        ] {
            assert!(seen.contains(expected), "{expected} is not in {seen:#?}");
        }
    }
}

#[tokio::test]
async fn requests_and_bytes_are_counted_on_every_kind_of_store() {
    let (engine, folder) = (Engine::builder().build().unwrap(), tempfile::tempdir().unwrap());
    let local = Location::from(folder.path().join("a")).with_engine(engine.clone());
    let counts = || {
        let stats = engine.stats();
        [stats.requests(), stats.bytes_read(), stats.bytes_written()]
    };
    for place in [Watched::new().at("a", &engine), local.with_option("fsync", false)] {
        let array = rows(place, 3, 100).await;
        let [requests, read, written] = counts();
        array.write(0..2, counting([2, 100], 0)).await.unwrap();
        assert_eq!(counts(), [requests + 2, read, written + 800]);
        array.read(..).await.unwrap();
        assert_eq!(counts(), [requests + 5, read + 1200, written + 800]);
    }
}

#[tokio::test(start_paused = true)]
async fn retries_hedges_and_conflicts_are_counted() {
    let (store, engine) = (Watched::new(), Engine::builder().build().unwrap());
    let array = rows(store.at("a", &engine).with_option("hedge", true), 20, 4).await;
    let counts = || {
        let stats = engine.stats();
        [stats.retries(), stats.hedges(), stats.conflicts()]
    };
    array.read(..).await.unwrap();
    assert_eq!(counts(), [0, 0, 0]);

    store.next_get(Fate::Fails(ErrorKind::Unavailable));
    assert_eq!(array.read(0).await.unwrap(), counting([4], 0));
    assert_eq!(counts(), [1, 0, 0]);

    store.next_get(Fate::Hangs);
    assert_eq!(array.read(0).await.unwrap(), counting([4], 0));
    assert_eq!(counts(), [1, 1, 0]);

    store.close_gate(true);
    let rival = async {
        settle().await;
        store.inner.put("a/0.0", Put::new(counting([4], 10).into_bytes())).await.unwrap();
        store.close_gate(false);
    };
    tokio::join!(array.write((0, 0..1), counting([1], 99)), rival).0.unwrap();
    assert_eq!(counts(), [1, 1, 1]);
    assert_eq!(array.read(0).await.unwrap().as_slice::<u32>().unwrap(), [99, 11, 12, 13]);
}
