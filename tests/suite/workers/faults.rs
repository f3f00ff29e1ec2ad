//! Failures of a store, in simulated time.

use std::time::Duration;

use bytes::Bytes;
use futures::{FutureExt, StreamExt, stream};
use hyperslab::ErrorKind::{Conflict, Io, PermissionDenied, Unavailable};
use hyperslab::store::BoxStream;
use hyperslab::{Array, Engine, Error};
use tokio::time::{Instant, sleep, timeout};

use super::layout::{LAYOUT, Layout, repeat, spelled, spelled_keys};
use super::scripted::{Act, Scripted, millis};
use super::{FILL, line, marks, refused, slab, values};

/// The array `a`, with eight values.
async fn filled() -> (Scripted, Array) {
    let store = Scripted::default();
    let array = line(8).create(store.at("a").with_option("hedge", false)).await.unwrap();
    array.write(.., marks(0..8)).await.unwrap();
    (store, array)
}

fn half(body: Bytes) -> BoxStream<'static, Bytes> {
    stream::iter([Ok(body.slice(..body.len() / 2))]).boxed()
}

#[tokio::test(start_paused = true)]
async fn a_read_outlasts_every_kind_of_passing_failure() {
    let (store, array) = filled().await;
    let reset =
        |body| half(body).chain(stream::iter([Err(Error::new(Unavailable, "reset"))])).boxed();
    let stall = |body| half(body).chain(stream::pending()).boxed();
    for act in
        [Act::Fail(Unavailable), Act::Hang, Act::Body(half), Act::Body(reset), Act::Body(stall)]
    {
        store.on("get a/1", [act]);
        assert_eq!(array.read(..).await.unwrap(), marks(0..8));
        assert_eq!(store.count("get a/1"), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn writes_listings_and_deletes_are_retried_too() {
    let (store, array) = filled().await;
    let trouble = || [Act::Fail(Unavailable), Act::Hang, Act::LoseReply(Unavailable)];
    store.on("put a/0", trouble());
    array.write(0..4, slab(0..4)).await.unwrap();
    store.on("put a/0", trouble());
    array.write(1..2, slab([9])).await.unwrap();
    store.on("list", trouble());
    assert_eq!(array.stored_chunks().await.unwrap().len() as u64, 8 / array.chunks()[0]);
    store.on("delete", trouble());
    array.resize([4]).await.unwrap();
    assert_eq!(values(&array).await, [0, 9, 2, 3]);
    assert_eq!(store.keys("a").await, spelled_keys(&["a/.zarray", "a/0"]));
}

#[tokio::test(start_paused = true)]
async fn a_download_that_makes_progress_never_times_out() {
    let (store, array) = filled().await;
    let drip = |body: Bytes| {
        let slowly = |byte| sleep(Duration::from_secs(15)).map(move |()| Ok(vec![byte].into()));
        stream::iter(body).then(slowly).boxed()
    };
    store.on("get a/0", [Act::Body(drip)]);
    let started = Instant::now();
    assert_eq!(array.read(0..4).await.unwrap(), marks(0..4));
    let index = if LAYOUT.get() == Layout::Shards { 36 } else { 0 };
    assert_eq!((started.elapsed().as_secs(), store.count("get")), ((16 + index) * 15, 1));
}

#[tokio::test(start_paused = true)]
async fn retries_back_off_and_last_as_long_as_the_option_says() {
    let (store, by_default) = filled().await;
    let open = |seconds| Array::open(store.at("a").with_option("retry_seconds", seconds));
    for (array, seconds) in
        [(by_default, 60), (open(7).await.unwrap(), 7), (open(0).await.unwrap(), 0)]
    {
        store.break_on("get a/0", Unavailable);
        let started = Instant::now();
        refused(array.read(0).await, Unavailable, "a/0: a scripted failure; gave up");
        assert_eq!(started.elapsed().as_secs(), seconds);
        assert!(store.count("get") < 60);
    }
}

#[tokio::test(start_paused = true)]
async fn silence_lasts_as_long_as_the_option_says() {
    let (store, _) = filled().await;
    let place = store.at("a").with_option("timeout_seconds", 3).with_option("retry_seconds", 0);
    let array = Array::open(place).await.unwrap();
    store.play(|_| Act::Hang);
    let started = Instant::now();
    refused(array.read(0).await, Unavailable, "no answer for 3s");
    assert_eq!(started.elapsed().as_secs(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_lasting_failure_is_neither_retried_nor_taken_for_an_absent_chunk() {
    let (store, array) = filled().await;
    for kind in [PermissionDenied, Io] {
        store.break_on("get a/0", kind);
        refused(array.read(0).await, kind, "a/0");
        refused(array.write(0..1, slab([5])).await, kind, "a/0");
        assert_eq!((store.count("get"), store.count("put")), (2, 0));
    }
}

/// Before each put to the first chunk, a rival takes ten seconds to change it.
fn race(store: &Scripted, rival: Array, rounds: i32, then_fail: bool) {
    let mut round = 0;
    store.play(move |call| {
        if call != spelled("put a/0") || round == rounds {
            return Act::Pass;
        }
        round += 1;
        let rival = rival.clone();
        let write = async move {
            sleep(Duration::from_secs(10)).await;
            rival.write(3..4, slab([round])).await.unwrap();
        };
        if then_fail { Act::LoseReplyAfter(write.boxed()) } else { Act::After(write.boxed()) }
    });
}

#[tokio::test(start_paused = true)]
async fn a_writer_keeps_trying_for_as_long_as_others_get_ahead() {
    let (store, array) = filled().await;
    race(&store, Array::open(store.aside("a")).await.unwrap(), 200, false);
    array.write(0..1, slab([7])).await.unwrap();
    assert_eq!(values(&array).await[..4], [7, 101, 102, 200]);
}

#[tokio::test(start_paused = true)]
async fn puts_that_keep_failing_end_the_write_although_others_get_ahead() {
    let (store, array) = filled().await;
    race(&store, Array::open(store.aside("a")).await.unwrap(), 200, true);
    refused(array.write(0..1, slab([7])).await, Unavailable, "gave up");
}

#[tokio::test(start_paused = true)]
async fn conflicts_without_a_change_of_version_end_the_write() {
    let (store, array) = filled().await;
    store.break_on("put", Conflict);
    let started = Instant::now();
    refused(array.write(0..1, slab([7])).await, Conflict, "keeps refusing");
    assert_eq!(started.elapsed().as_secs(), 60);
}

#[tokio::test(start_paused = true)]
async fn a_failed_write_says_what_it_left_and_can_be_repeated() {
    let (store, array) = filled().await;
    store.break_on("put a/1", Io);
    let error = refused(
        array.write(2..8, slab(2..8)).await,
        Io,
        "partly applied, and repeating it is safe",
    );
    assert!(error.to_string().starts_with(&spelled("a/1: ")) && error.reserved_rows().is_none());
    assert_eq!(values(&array).await[4..], [104, 105, 106, 107]);
    store.mend();
    array.write(2..8, slab(2..8)).await.unwrap();
    assert_eq!(values(&array).await, [100, 101, 2, 3, 4, 5, 6, 7]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_append_gives_its_rows() {
    let (store, array) = filled().await;
    store.break_on("put a/2", Unavailable);
    let error =
        refused(array.append(0, marks(8..10)).await, Unavailable, "rows 8..10 are reserved");
    assert_eq!(values(&array).await[8..], [FILL, FILL]);
    store.mend();
    array.write(error.reserved_rows().unwrap(), marks(8..10)).await.unwrap();
    assert_eq!(slab(values(&array).await), marks(0..10));
}

#[tokio::test(start_paused = true)]
async fn an_append_gives_no_rows_that_are_not_confirmed() {
    let (store, array) = filled().await;
    store.break_on("put a/.zarray", Unavailable);
    let error = refused(array.append(0, slab([1])).await, Unavailable, "may have been reserved");
    assert_eq!(error.reserved_rows(), None);

    store.break_on("put a/.zarray", PermissionDenied);
    let error = refused(array.append(0, slab([1])).await, PermissionDenied, "a/.zarray");
    assert!(!error.to_string().contains("reserved"), "{error}");
    assert_eq!(values(&array).await.len(), 8);
}

#[tokio::test(start_paused = true)]
async fn a_dropped_future_stops_its_requests_and_frees_the_engine() {
    let (store, engine) = (Scripted::default(), Engine::builder().max_requests(2).build().unwrap());
    let array = line(40).create(store.at("a").with_engine(engine)).await.unwrap();
    array.write(.., marks(0..40)).await.unwrap();
    let slowly = |_: &str| Act::Delay(millis(10), millis(0));

    store.play(slowly);
    timeout(millis(25), array.write(.., slab(0..40))).await.unwrap_err();
    timeout(millis(15), array.read(..)).await.unwrap_err();
    timeout(millis(15), array.append(0, slab([1]))).await.unwrap_err();
    let calls = store.count("");
    sleep(Duration::from_secs(100)).await;
    assert_eq!(store.count(""), calls);

    let after = values(&array).await;
    let is_from = |base: i32| {
        let chunks = after.chunks(4).zip((base..).step_by(4));
        chunks.filter(|&(chunk, first)| chunk.iter().copied().eq(first..first + 4)).count()
    };
    assert_eq!((is_from(0), is_from(100), after.len()), (4, 6, 40));
}

repeat!(v3 in V3, shards in Shards: [
    a_read_outlasts_every_kind_of_passing_failure,
    writes_listings_and_deletes_are_retried_too,
    a_download_that_makes_progress_never_times_out,
    retries_back_off_and_last_as_long_as_the_option_says,
    silence_lasts_as_long_as_the_option_says,
    a_lasting_failure_is_neither_retried_nor_taken_for_an_absent_chunk,
    a_writer_keeps_trying_for_as_long_as_others_get_ahead,
    puts_that_keep_failing_end_the_write_although_others_get_ahead,
    conflicts_without_a_change_of_version_end_the_write,
    a_failed_write_says_what_it_left_and_can_be_repeated,
    a_failed_append_gives_its_rows,
    an_append_gives_no_rows_that_are_not_confirmed,
    a_dropped_future_stops_its_requests_and_frees_the_engine,
]);
