//! Every test names a loopback endpoint, and a loopback metadata service.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use futures::future;

use crate::error::ErrorKind::*;
use crate::error::{Mark, Result};
use crate::store::tests::host::{Host, Reply};
use crate::store::tests::{options, read};
use crate::store::*;

type Pairs<'a> = &'a [(&'a str, &'a str)];

fn open_with(host: &Host, mut options: StoreOptions, variables: Pairs) -> Result<Arc<dyn Store>> {
    options.set("endpoint", &host.url).unwrap();
    // Tokens are kept for the process by their issuer's URL, and a port may be used again.
    let metadata = format!("{}/{}", &host.url["http://".len()..], fastrand::u64(..));
    let safe = [("GCE_METADATA_HOST", &*metadata)];
    let lookup = |name: &str| {
        variables.iter().chain(&safe).find(|pair| pair.0 == name).map(|pair| pair.1.to_owned())
    };
    Ok(Arc::new(super::at("bucket/a", &options, &lookup)?.0))
}

fn open(host: &Host, pairs: Pairs, variables: Pairs) -> Result<Arc<dyn Store>> {
    open_with(host, options(pairs), variables)
}

fn stored() -> Reply {
    Reply::new(200, "x").with("ETag", "\"1\"").with("x-goog-generation", 77)
}

fn issued(token: &str) -> Reply {
    Reply::new(200, format!(r#"{{"access_token": "{token}", "expires_in": 3599}}"#))
}

#[tokio::test]
async fn credentials_come_in_googles_order() {
    let host = Host::start(|request| match String::from_utf8_lossy(&request.body) {
        form if request.method == "POST" => issued(form.rsplit_once("refresh_token=").unwrap().1),
        _ if request.header("metadata-flavor") == Some("Google") => issued("machine"),
        _ => stored(),
    })
    .await;
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str, token: &str| {
        let issuer = format!("{}/{}", host.url, fastrand::u64(..));
        let user = r#""type": "authorized_user", "client_id": "id", "client_secret": "hush""#;
        let path = folder.path().join(name);
        let text = format!(r#"{{{user}, "refresh_token": "{token}", "token_uri": "{issuer}"}}"#);
        std::fs::write(&path, text).unwrap();
        path.to_str().unwrap().to_owned()
    };
    file("application_default_credentials.json", "gcloud");
    let (own, named) = (file("own.json", "own"), file("named.json", "named"));
    let all = [
        ("GOOGLE_OAUTH_ACCESS_TOKEN", "variable\n"),
        ("GOOGLE_APPLICATION_CREDENTIALS", &named),
        ("CLOUDSDK_CONFIG", folder.path().to_str().unwrap()),
    ];
    let cases: [(Pairs, Pairs, Option<&str>); 8] = [
        (&[("anonymous", "true")], &all, None),
        (&[("bearer_token", "option")], &all, Some("Bearer option")),
        (&[("credentials_file", &own)], &all, Some("Bearer own")),
        (&[("credentials_file", &own)], &[], Some("Bearer own")),
        (&[], &all, Some("Bearer variable")),
        (&[], &all[1..], Some("Bearer named")),
        (&[], &all[2..], Some("Bearer gcloud")),
        (&[], &[], Some("Bearer machine")),
    ];
    for (pairs, variables, expected) in cases {
        let store = open(&host, pairs, variables).unwrap();
        future::try_join(read(&*store, "a"), store.put("a", Put::new("x"))).await.unwrap();
        for request in host.requests().iter().rev().take(2) {
            assert_eq!(request.header("authorization"), expected);
        }
    }
    assert_eq!(host.requests().len(), 2 * cases.len() + 4);
}

#[tokio::test]
async fn an_emulator_needs_no_credentials() {
    let host = Host::start(|_| stored()).await;
    let lookup = |name: &str| {
        let is_known = matches!(name, "STORAGE_EMULATOR_HOST" | "GCE_METADATA_HOST");
        is_known.then(|| host.url["http://".len()..].to_owned())
    };
    let (store, key) = super::at("bucket/a b", &options(&[]), &lookup).unwrap();
    read(&store, &key).await.unwrap();
    let [request] = &host.requests()[..] else { panic!() };
    assert_eq!((&*request.target, request.header("authorization")), ("/bucket/a%20b", None));
}

#[tokio::test]
async fn absent_or_unusable_credentials_name_a_remedy_and_no_secret() {
    let host = Host::start(|_| Reply::new(404, "hush")).await;
    let error = read(&*open(&host, &[], &[]).unwrap(), "a").await.unwrap_err();
    assert!(error.kind() == PermissionDenied && error.to_string().contains("`anonymous=true`"));
    assert_eq!(host.requests().len(), 1);

    let file = tempfile::NamedTempFile::new().unwrap();
    for (text, words) in [
        ("hush", "JSON with `type`"),
        (r#"{"type": "authorized_user", "client_id": "hush"}"#, "`client_secret`"),
        (r#"{"type": "service_account", "private_key": "hush"}"#, "damaged"),
        (r#"{"type": "external_account", "audience": "hush"}"#, "GOOGLE_OAUTH_ACCESS_TOKEN"),
    ] {
        std::fs::write(&file, text).unwrap();
        let path = [("credentials_file", file.path().to_str().unwrap())];
        let error = open(&host, &path, &[]).unwrap_err().to_string();
        assert!(error.contains(words) && !error.contains("hush"), "{error}");
    }
    let store = open(&host, &[("bearer_token", "hush\u{7}")], &[]).unwrap();
    assert_eq!(store.put("a", Put::new("x")).await.unwrap_err().kind(), InvalidInput);
}

#[tokio::test]
async fn a_refused_token_is_replaced_once() {
    let host = Host::start(|request| match request.header("authorization") {
        Some("Bearer 0") => Reply::new(401, ""),
        _ => stored(),
    })
    .await;
    let (count, mut given) = (Arc::new(AtomicUsize::new(0)), options(&[("user_project", "lab")]));
    let counter = count.clone();
    given.tokens = Some(Arc::new(move || {
        Box::pin(future::ok(Token::new(counter.fetch_add(1, Relaxed).to_string())))
    }));
    let store = open_with(&host, given, &[]).unwrap();
    future::try_join(read(&*store, "a"), store.put("a", Put::new("x"))).await.unwrap();
    assert_eq!(count.load(Relaxed), 2);
    assert!(host.requests().iter().all(|sent| sent.header("x-goog-user-project") == Some("lab")));
}

#[tokio::test]
async fn an_update_names_the_generation_and_may_come_too_soon() {
    let host = Host::replying([stored(), Reply::new(429, "")]).await;
    let store = open(&host, &[("anonymous", "true")], &[]).unwrap();
    let version = store.get("a", Get::default()).await.unwrap().unwrap().version.unwrap();
    let update = Put { condition: Condition::At(version), ..Put::new("y") };
    let error = store.put("a", update).await.unwrap_err();
    assert!(error.kind() == Unavailable && error.is(Mark::KeyRate), "{error}");
    assert_eq!(host.requests()[1].header("x-goog-if-generation-match"), Some("77"));
}
