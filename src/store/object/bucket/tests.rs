//! Services that only look like a vendor's, each a script on loopback.

use std::sync::Arc;

use futures::TryStreamExt;

use crate::error::ErrorKind::*;
use crate::store::tests::host::{Host, Reply, Request};
use crate::store::tests::{content, names, open, options, part, read, recursive};
use crate::store::*;

fn s3(host: &Host, bucket: &str) -> Arc<dyn Store> {
    let given = [("endpoint", &*host.url), ("access_key_id", "id"), ("secret_access_key", "hush")];
    open(format!("s3://{bucket}/a"), &given).0
}

fn page(keys: &[&str], rest: &str) -> Reply {
    let object = |key| format!("<Contents><Key>{key}</Key><Size>0</Size></Contents>");
    let objects = String::from_iter(keys.iter().map(object));
    Reply::new(200, format!("<ListBucketResult>{objects}{rest}</ListBucketResult>"))
}

const TRUNCATED: &str = "<IsTruncated>true</IsTruncated>";

fn parameter(request: &Request, name: &str) -> Option<String> {
    let query = request.target.split_once('?')?.1.as_bytes();
    url::form_urlencoded::parse(query).find(|pair| pair.0 == name).map(|pair| pair.1.into_owned())
}

fn at(tag: &str) -> Put {
    Put { condition: Condition::At(Version::new(tag)), ..Put::new("x") }
}

#[tokio::test]
async fn a_listing_without_tokens_goes_on_after_its_last_key() {
    const KEYS: [&str; 7] = ["a/0", "a/1", "a/2", "a/3", "a/4", "a/5", "a/6"];
    for (heeded, requests) in [("start-after", 4), ("marker", 5)] {
        let host = Host::start(move |request| {
            let after = parameter(request, heeded).unwrap_or_default();
            let rest = &KEYS[KEYS.partition_point(|key| **key <= *after)..];
            page(&rest[..rest.len().min(2)], if rest.len() > 2 { TRUNCATED } else { "" })
        })
        .await;
        assert_eq!(names(&*s3(&host, "b"), "a", recursive()).await, KEYS.map(|key| &key[2..]));
        assert_eq!(host.requests().len(), requests);
        let last = host.requests().pop().unwrap();
        assert_eq!(parameter(&last, "list-type").is_none(), heeded == "marker");
    }
}

#[tokio::test]
async fn a_folder_that_ends_a_page_is_listed_once() {
    let folder = "<CommonPrefixes><Prefix>a/f/</Prefix></CommonPrefixes>";
    let replies = [page(&["a/0"], &format!("{folder}{TRUNCATED}")), page(&["a/g"], folder)];
    let host = Host::replying(replies).await;
    assert_eq!(names(&*s3(&host, "b"), "a", List::default()).await, ["0", "f/", "g"]);
}

#[tokio::test]
async fn a_listing_that_cannot_go_on_fails() {
    let same_token = "<NextContinuationToken>t</NextContinuationToken>";
    let scripts: [fn(&str) -> Reply; 6] = [
        |_| page(&["a/0", "a/1"], TRUNCATED),
        |_| page(&[], TRUNCATED),
        |_| page(&["a/1", "a/0"], TRUNCATED),
        |token| page(&["a/0"], token),
        |_| Reply::new(200, "<html><body>Welcome</body></html>"),
        |_| Reply::new(200, "<ListBucketResult><Contents><Key>a/0</Key><Size>0</Size></Contents>"),
    ];
    for script in scripts {
        let host = Host::start(move |_| script(same_token)).await;
        let error =
            s3(&host, "b").list("a", recursive()).try_collect::<Vec<_>>().await.unwrap_err();
        assert!(error.kind() == Io && error.to_string().contains("listing"), "{error}");
        assert!(host.requests().len() <= 3);
    }
}

#[tokio::test]
async fn a_listing_whose_tokens_go_in_a_circle_fails() {
    let pages = ["in", "a", "b", "c", "a"].map(|token| {
        page(&["a/0"], &format!("<NextContinuationToken>{token}</NextContinuationToken>"))
    });
    let host = Host::replying(pages.into_iter().chain([page(&[], "")])).await;
    let error = s3(&host, "b").list("a", recursive()).try_collect::<Vec<_>>().await.unwrap_err();
    assert!(error.kind() == Io && error.to_string().contains("listing"), "{error}");
    assert_eq!(host.requests().len(), 5);
}

#[tokio::test]
async fn markers_and_stray_keys_are_listed_only_to_be_deleted() {
    let keys = ["g/", "g/.hyperslab-probe-1", "g//readme", "g/0/", "g/0/1", "g/ a &amp; b "];
    let host = Host::start(move |request| match parameter(request, "delimiter") {
        _ if request.method == "DELETE" => Reply::new(204, ""),
        Some(_) => page(&["g/"], &["g//", "g/./", "g/0/"].map(common_prefix).concat()),
        None => page(&keys, ""),
    })
    .await;
    let store = s3(&host, "b");
    assert_eq!(names(&*store, "g", List::default()).await, ["0/"]);
    assert_eq!(names(&*store, "g", recursive()).await, [" a & b ", "0/1"]);
    let doomed = store.list("g", List { for_removal: true, ..recursive() });
    doomed.try_for_each(async |entry| store.delete(&entry.key).await).await.unwrap();
    let deleted = host.requests().into_iter().skip(3).map(|request| request.target);
    let expected = ["", ".hyperslab-probe-1", "/readme", "0/", "0/1", "%20a%20%26%20b%20"];
    assert_eq!(Vec::from_iter(deleted), expected.map(|name| format!("/b/g/{name}")));
}

fn common_prefix(prefix: &str) -> String {
    format!("<CommonPrefixes><Prefix>{prefix}</Prefix></CommonPrefixes>")
}

#[tokio::test]
async fn a_key_that_leads_elsewhere_is_never_deleted() {
    let host = Host::replying([page(&["g/0/../../other"], "")]).await;
    let store = s3(&host, "b");
    let doomed = store.list("g", List { for_removal: true, ..recursive() });
    assert_eq!(doomed.try_collect::<Vec<_>>().await.unwrap_err().kind(), InvalidInput);
    for key in ["g/../other", "", "/"] {
        assert_eq!(store.delete(key).await.unwrap_err().kind(), InvalidInput);
    }
}

#[tokio::test]
async fn an_etag_loses_its_quotes_only_where_its_own_version_is_refused() {
    let host = Host::start(|request| match request.header("if-match") {
        None | Some("1") => Reply::new(200, "x").with("ETag", "\"1\""),
        Some(_) => Reply::new(412, ""),
    })
    .await;
    let store = s3(&host, "b");
    assert_eq!(store.put("a", at("\"0\"")).await.unwrap_err().kind(), Conflict);
    store.put("a", at("\"1\"")).await.unwrap();
    store.put("a", at("\"1\"")).await.unwrap();
    assert_eq!(store.put("a", at("\"0\"")).await.unwrap_err().kind(), Conflict);
    let pinned = Get { version: Some(Version::new("\"1\"")), ..Get::default() };
    assert!(store.get("a", pinned).await.unwrap().is_some());
    let requests = host.requests();
    let sent = requests.iter().map(|request| request.header("if-match").unwrap_or("GET"));
    assert_eq!(Vec::from_iter(sent), ["\"0\"", "GET", "\"1\"", "GET", "1", "1", "0", "GET"]);
}

#[tokio::test]
async fn a_501_to_a_condition_names_the_option() {
    for body in ["", "<Error><Code>NotImplemented</Code></Error>"] {
        let host = Host::start(move |_| Reply::new(501, body)).await;
        for request in [at("\"1\""), Put { condition: Condition::Absent, ..Put::new("x") }] {
            let error = s3(&host, "b").put("a", request).await.unwrap_err();
            assert!(error.kind() == Unsupported && error.to_string().contains("`single_writer`"));
        }
    }
}

#[tokio::test]
async fn a_bucket_may_name_its_tenant() {
    let host = Host::start(|_| Reply::new(200, "x").with("ETag", "\"1\"")).await;
    let store = s3(&host, "lab:data");
    store.put("a", Put::new("x")).await.unwrap();
    read(&*store, "a").await.unwrap();
    assert!(host.requests().iter().all(|request| request.target == "/lab%3Adata/a"));
    assert_eq!(store.describe("a"), "s3://lab:data/a");
    let given = options(&[("endpoint", &host.url), ("anonymous", "true")]);
    for wrong in ["s3://localhost:9000/a", "s3://id:hu/sh@bucket/a", "s3://a:b:c/d"] {
        let error = resolve(wrong.as_ref(), &given).unwrap_err().to_string();
        assert!(error.contains("s3://BUCKET/KEY") && !error.contains("hu/sh"), "{error}");
    }
}

#[tokio::test]
async fn a_redirect_to_another_host_is_not_signed() {
    let mirror = Host::start(|_| Reply::new(200, "data")).await;
    let link = format!("{}/copy", mirror.url);
    let host = Host::start(move |request| {
        Reply::new(302, "").with("Location", if request.target == "/b/a" { "/b/c" } else { &link })
    })
    .await;
    assert_eq!(read(&*s3(&host, "b"), "a").await.unwrap().unwrap(), b"data");
    let signed = |host: &Host| {
        host.requests().iter().filter(|r| r.header("authorization").is_some()).count()
    };
    assert_eq!((signed(&host), signed(&mirror)), (2, 0));
}

#[tokio::test]
async fn the_ranges_of_one_version_share_a_redirect_until_it_fails_or_the_store_writes() {
    let byte = |at: u64, text| {
        Reply::new(206, text).with("Content-Range", format!("bytes {at}-{at}/2")).with("ETag", "1")
    };
    // The second link is refused once. Each read of both bytes is answered one byte at a time.
    let mut replies = Vec::from_iter((0..4).flat_map(|_| [byte(0, "a"), byte(1, "b")]));
    replies.insert(3, Reply::new(404, "expired"));
    let mirror = Host::replying(replies).await;
    let link = format!("{}/copy?sig=1", mirror.url);
    let host = Host::start(move |request| match &*request.method {
        "GET" => Reply::new(302, "").with("Location", &link),
        _ => Reply::new(204, ""),
    })
    .await;
    let store = s3(&host, "b");
    let redirects_after = async |version| {
        let object = store.get("a", Get { version, ..part(0..2) }).await.unwrap().unwrap();
        assert_eq!(content(object).await.unwrap(), b"ab");
        host.requests().iter().filter(|request| request.method == "GET").count()
    };
    assert_eq!(redirects_after(None).await, 1);
    assert_eq!(redirects_after(None).await, 3);
    assert_eq!(redirects_after(Some(Version::new("1"))).await, 3);
    store.delete("b").await.unwrap();
    assert_eq!(redirects_after(Some(Version::new("1"))).await, 5);
    assert!(mirror.requests().iter().all(|request| request.header("authorization").is_none()));
}

#[test]
fn only_another_host_than_the_vendors_is_doubted() {
    for (endpoint, is_custom) in [
        ("https://s3.eu-west-1.amazonaws.com", false),
        ("https://storage.googleapis.com", true),
        ("https://notamazonaws.com", true),
        ("https://s3-lab-1.eu-west-1.elb.amazonaws.com", true),
    ] {
        let (store, _) = open("s3://b/a", &[("endpoint", endpoint), ("anonymous", "true")]);
        assert_eq!(store.custom_url(), is_custom.then(|| format!("{endpoint}/b")));
    }
}
