//! One suite for every store, and what the tests of single stores share.

pub(super) mod host;
mod suite;

use std::env;
use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use futures::TryStreamExt;

use self::suite::Subject;
use super::*;
use crate::error::{ErrorKind, Result};

pub(super) fn options(pairs: &[(&str, &str)]) -> StoreOptions {
    let mut options = StoreOptions::default();
    for (name, value) in pairs {
        assert!(options.set(name, value).unwrap(), "{name}");
    }
    options
}

pub(super) fn open(source: impl AsRef<OsStr>, pairs: &[(&str, &str)]) -> (Arc<dyn Store>, String) {
    resolve(source.as_ref(), &options(pairs)).unwrap()
}

pub(super) fn part(range: std::ops::Range<u64>) -> Get {
    Get { range: ByteRange::Bounded(range), ..Get::default() }
}

pub(super) async fn content(object: Object) -> Result<Vec<u8>> {
    Ok(object.body.try_collect::<Vec<Bytes>>().await?.concat())
}

pub(super) async fn read(store: &dyn Store, key: &str) -> Result<Option<Vec<u8>>> {
    match store.get(key, Get::default()).await? {
        Some(object) => content(object).await.map(Some),
        None => Ok(None),
    }
}

/// Sorted keys from `folder` on, with a `/` after those of folders.
pub(super) async fn names(store: &dyn Store, folder: &str, request: List) -> Vec<String> {
    let name = |Entry { key, size }| {
        let name = beneath(folder, &key).unwrap_or(".");
        format!("{name}{}", if size.is_none() { "/" } else { "" })
    };
    let mut names: Vec<_> = store.list(folder, request).map_ok(name).try_collect().await.unwrap();
    names.sort();
    names
}

pub(super) fn recursive() -> List {
    List { recursive: true, ..List::default() }
}

/// Bytes in which no long run repeats, so that a misplaced piece shows.
pub(super) fn pattern(len: usize) -> Bytes {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(7).fill(&mut bytes);
    bytes.into()
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set; use integration/with-servers"))
}

fn unique() -> String {
    format!("store-{:016x}", fastrand::u64(..))
}

fn real_bucket(bucket: &str, extra: &[(&str, &str)]) -> (Arc<dyn Store>, String) {
    let (endpoint, id) = (variable("HYPERSLAB_TEST_S3_ENDPOINT"), variable("AWS_ACCESS_KEY_ID"));
    let secret = variable("AWS_SECRET_ACCESS_KEY");
    let given = [("endpoint", &*endpoint), ("access_key_id", &id), ("secret_access_key", &secret)];
    open(format!("s3://{bucket}/{}", unique()), &[&given, extra].concat())
}

#[tokio::test(flavor = "multi_thread")]
async fn memory_passes_the_suite() {
    Subject::new((Arc::new(MemoryStore::new()), String::new())).run().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn local_passes_the_suite() {
    for fsync in ["true", "false"] {
        let folder = tempfile::tempdir().unwrap();
        let subject = Subject::new(open(folder.path().join("new"), &[("fsync", fsync)]));
        subject.without_notes().run().await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn http_passes_the_suite() {
    for manner in host::Manner::ALL {
        let files = MemoryStore::new();
        let host = host::Host::serving(files.clone(), manner).await;
        let reader = open(format!("{}/data%20set/?sig=1", host.url), &[]);
        Subject::new(reader).filled_through((Arc::new(files), "data set".into())).run().await;
        assert!(host.requests().iter().all(|request| request.target.ends_with("?sig=1")));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn buckets_tolerate_what_http_does() {
    let schemes = [("s3", true), ("gs", cfg!(feature = "gcs")), ("az", cfg!(feature = "azure"))];
    for (scheme, _) in schemes.into_iter().filter(|(_, is_built)| *is_built) {
        for manner in host::Manner::ALL {
            let files = MemoryStore::new();
            let host = host::Host::serving(files.clone(), manner).await;
            let given = [("endpoint", &*host.url), ("anonymous", "true"), ("account_name", "me")];
            let subject = Subject::new(open(format!("{scheme}://box/a"), &given));
            subject.filled_through((Arc::new(files), "box/a".into())).run_reads().await;
        }
    }
}

#[cfg(feature = "object_store-0_14")]
#[tokio::test(flavor = "multi_thread")]
async fn a_foreign_store_passes_the_suite() {
    let store = from_object_store_0_14(Arc::new(object_store::memory::InMemory::new()));
    Subject::new((Arc::new(store), "home".into())).run().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs an S3 server"]
async fn real_server_s3_passes_the_suite() {
    let bucket = variable("HYPERSLAB_TEST_S3_BUCKET");
    for sign in ["false", "true"] {
        Subject::new(real_bucket(&bucket, &[("sign_payload", sign)])).run().await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs an S3 server"]
async fn real_server_s3_tells_refusals_from_absence() {
    let public = variable("HYPERSLAB_TEST_S3_PUBLIC_BUCKET");
    let (owner, key) = real_bucket(&public, &[]);
    owner.put(&key, Put::new("open")).await.unwrap();
    let (guest, _) = real_bucket(&public, &[("anonymous", "true")]);
    assert_eq!(read(&*guest, &key).await.unwrap().unwrap(), b"open");
    assert_eq!(guest.delete(&key).await.unwrap_err().kind(), ErrorKind::PermissionDenied);

    let private = variable("HYPERSLAB_TEST_S3_BUCKET");
    for wrong in [("anonymous", "true"), ("secret_access_key", "wrong")] {
        let error = read(&*real_bucket(&private, &[wrong]).0, &key).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::PermissionDenied, "{error}");
    }
    let error = read(&*real_bucket("no-such-bucket", &[]).0, &key).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    assert!(error.to_string().ends_with("the bucket `no-such-bucket` does not exist"), "{error}");
}

#[cfg(feature = "gcs")]
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the mock of GCS"]
async fn real_server_gcs_passes_the_suite() {
    let (endpoint, token) =
        (variable("HYPERSLAB_TEST_GCS_ENDPOINT"), variable("GOOGLE_OAUTH_ACCESS_TOKEN"));
    let given = [("endpoint", &*endpoint), ("bearer_token", &token)];
    Subject::new(open(format!("gs://hyperslab/{}", unique()), &given)).run().await;
}

#[cfg(feature = "azure")]
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Azurite"]
async fn real_server_azure_passes_the_suite() {
    let endpoint = env::var("HYPERSLAB_TEST_AZURE_ENDPOINT").expect("use with-servers --azurite");
    let secret = variable("AZURE_STORAGE_CONNECTION_STRING");
    let given = [("endpoint", &*endpoint), ("connection_string", &secret)];
    Subject::new(open(format!("az://hyperslab/{}", unique()), &given)).run().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs nginx"]
async fn real_server_http_passes_the_suite() {
    let (name, url) = (unique(), variable("HYPERSLAB_TEST_HTTP_URL"));
    let files = open(Path::new(&variable("HYPERSLAB_TEST_HTTP_DIR")).join(&name), &[]);
    let reader = open(format!("{}/{name}", url.trim_end_matches('/')), &[]);
    Subject::new(reader).filled_through(files).run().await;
}

#[test]
fn sources_are_shown_without_secrets() {
    for (source, shown) in [
        ("data/a?b@c.zarr", "data/a?b@c.zarr"),
        ("s3://bucket/a?b@c#d", "s3://bucket/a?b@c#d"),
        ("s3://id:se/cret@bucket/a", "s3://bucket/a"),
        ("https://me:secret@host/a@b?sig=secret#x", "https://host/a@b"),
        ("https://me:se/cret@host/a?sig=secret", "https://host/a"),
        ("https://me:se#cret@host/a", "https://…"),
        ("ftp://me:secret@host/a", "ftp://host/a"),
        ("s3://tenant:bucket/a?b", "s3://tenant:bucket/a?b"),
        ("gs://bucket/a?b@c", "gs://bucket/a?b@c"),
        ("abfs://box@me/a?sv=1&sig=secret", "abfs://box@me/a"),
        ("az://me:secret@box/a", "az://box/a"),
    ] {
        assert_eq!(redact(source.as_ref()), shown);
    }
}

#[test]
fn bad_sources_are_refused_with_the_reason() {
    for (source, reason) in [
        ("", "empty"),
        ("ftp://host/a", "the scheme `ftp` is not supported"),
        ("zip::s3://bucket/a", "the scheme `zip::s3`"),
        ("http://", "invalid URL"),
        ("file://host/a", "no host"),
        ("file:///a#b", "%23"),
        ("s3://", "s3://BUCKET/KEY"),
        ("s3://bucket/a/../b", "`..`"),
        ("s3://bucket/a//b", "an empty segment"),
    ] {
        let error = resolve(source.as_ref(), &StoreOptions::default()).unwrap_err();
        assert!(error.to_string().contains(reason), "{source}: {error}");
    }
}

#[test]
fn options_are_checked_and_keep_their_secrets() {
    let secret =
        ["access_key_id", "secret_access_key", "session_token", "header.X-Key", "endpoint"];
    let more = ["account_key", "bearer_token", "connection_string", "sas_token"];
    let mut options =
        options(&Vec::from_iter(secret.iter().chain(&more).map(|name| (*name, "hush"))));
    assert!(!format!("{options:?}").contains("hush"));
    assert!(StoreOptions::NAMES.iter().all(|name| options.set(name, "true").unwrap()));
    assert!(!options.set("fsnyc", "true").unwrap());
    for (name, value) in
        [("fsync", "maybe"), ("header.A: hush", ""), ("header.A", "hush\n"), ("header.Range", "")]
    {
        let error = options.set(name, value).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert!(!error.to_string().contains("hush"), "{error}");
    }
}

#[test]
fn bytes_in_memory_are_read_within_bounds() {
    let (bytes, mut buffer) = (Bytes::from("abcd"), [0; 2]);
    bytes.read_at(2, &mut buffer).unwrap();
    assert_eq!((&buffer, bytes.lend(1..3), bytes.lend(3..5)), (b"cd", Some(&b"bc"[..]), None));
    for offset in [3, u64::MAX] {
        assert_eq!(bytes.read_at(offset, &mut buffer).unwrap_err().kind(), ErrorKind::Corrupt);
    }
}
