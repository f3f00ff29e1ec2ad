//! Every test names a loopback endpoint, and has keys or a loopback source of credentials.

mod aws;

use std::sync::Arc;

use futures::{StreamExt, future, stream};

use crate::error::ErrorKind::*;
use crate::error::{Error, Mark, Result};
use crate::store::tests::host::{Host, Reply, Request, closed_port};
use crate::store::tests::{content, names, options, part, pattern, read};
use crate::store::*;

type Pairs<'a> = &'a [(&'a str, &'a str)];

const KEYS: Pairs = &[("AWS_ACCESS_KEY_ID", "ENVKEY"), ("AWS_SECRET_ACCESS_KEY", "hush")];

const CONFIG: &str = "\
[default]
region = eu-west-1
[profile lab]
region = ap-south-1
s3 =
  max_concurrent_requests = 20
services = mine
[services mine]
sts =
  endpoint_url = wrong
s3 =
  endpoint_url = ENDPOINT
[profile login]
login_session = work
[profile role]
role_arn = arn:aws:iam::1:role/reader
source_profile = lab
mfa_serial = 1
";

const CREDENTIALS: &str = "\
[default]
aws_access_key_id = DEFAULTKEY
aws_secret_access_key = hush
# A comment.
[lab]
aws_access_key_id=LABKEY
aws_secret_access_key=hush/+=
aws_session_token=labtoken==
";

/// The first of two variables with one name wins.
fn open(url: &str, pairs: Pairs, variables: Pairs) -> Result<Arc<dyn Store>> {
    let safe = [("AWS_ENDPOINT", url), ("AWS_EC2_METADATA_SERVICE_ENDPOINT", url)];
    let lookup = |name: &str| {
        variables.iter().chain(&safe).find(|pair| pair.0 == name).map(|pair| pair.1.to_owned())
    };
    Ok(Arc::new(super::at("bucket/a", &options(pairs), &lookup)?.0))
}

async fn replying(replies: impl IntoIterator<Item = Reply>) -> (Host, Arc<dyn Store>) {
    let host = Host::replying(replies).await;
    let store = open(&host.url, &[], KEYS).unwrap();
    (host, store)
}

fn ok(body: impl AsRef<[u8]>) -> Reply {
    Reply::new(200, body).with("ETag", "\"1\"")
}

fn refusal(status: u16, code: &str) -> Reply {
    Reply::new(status, format!("<Error><Code>{code}</Code><Message>ENVKEY hush</Message></Error>"))
}

/// The key and the region that signed a request.
fn signer(request: &Request) -> Option<String> {
    let scope: Vec<_> = request.header("authorization")?.split_once('=')?.1.split('/').collect();
    Some(format!("{} {}", scope[0], scope[2]))
}

#[tokio::test]
async fn each_refusal_has_its_kind_after_one_attempt() {
    for (status, code, kind, words) in [
        (404, "NoSuchBucket", InvalidInput, "the bucket `bucket` does not exist"),
        (404, "NoSuchAccessPoint", Io, "NoSuchAccessPoint"),
        (403, "AccessDenied", PermissionDenied, "s3:ListBucket"),
        (403, "SignatureDoesNotMatch", PermissionDenied, "check the credentials"),
        (401, "Unauthorized", PermissionDenied, "s3://bucket/a: HTTP 401"),
        (400, "ExpiredToken", PermissionDenied, "ExpiredToken"),
        (400, "RequestTimeout", Unavailable, "RequestTimeout"),
        (503, "SlowDown", Unavailable, "SlowDown"),
        (429, "", Unavailable, "429"),
        (409, "ConditionalRequestConflict", Conflict, "409"),
        (412, "PreconditionFailed", Conflict, "412"),
        (405, "MethodNotAllowed", Io, "405"),
        (507, "XMinioStorageFull", Io, "Insufficient Storage"),
        (403, "RequestTimeTooSkewed", PermissionDenied, "this machine's clock"),
        (403, "InvalidObjectState", PermissionDenied, "the object is archived"),
    ] {
        let (host, store) = replying([(); 4].map(|()| refusal(status, code))).await;
        let update = Put { condition: Condition::At(Version::new("1")), ..Put::new("x") };
        for error in [
            read(&*store, "a").await.unwrap_err(),
            store.put("a", update).await.unwrap_err(),
            store.delete("a").await.unwrap_err(),
            store.list("a", List::default()).next().await.unwrap().unwrap_err(),
        ] {
            let text = format!("{error:?} {store:?}");
            assert!(error.kind() == kind && text.contains(words), "{text}");
            assert!(!text.contains("hush") && !text.contains("ENVKEY"), "{text}");
        }
        assert_eq!(host.requests().len(), 4);
    }
}

#[tokio::test]
async fn a_missing_key_is_absent_but_fails_an_update() {
    let (host, store) = replying([(); 2].map(|()| refusal(404, "NoSuchKey"))).await;
    assert_eq!(read(&*store, "é %20#+?").await.unwrap(), None);
    assert_eq!(host.requests()[0].target, "/bucket/%C3%A9%20%2520%23%2B%3F");
    let update = Put { condition: Condition::At(Version::new("1")), ..Put::new("x") };
    assert_eq!(store.put("a", update).await.unwrap_err().kind(), Conflict);
}

#[tokio::test]
async fn a_range_past_the_end_is_empty_and_tells_the_size() {
    let first_byte = Reply::new(206, "a").with("Content-Range", "bytes 0-0/3").with("ETag", "1");
    let (_host, store) = replying([refusal(416, "InvalidRange"), first_byte]).await;
    let object = store.get("a", part(5..9)).await.unwrap().unwrap();
    assert_eq!((object.range.clone(), object.size), (Some(3..3), Some(3)));
    assert_eq!(content(object).await.unwrap(), b"");
}

#[tokio::test]
async fn broken_connections_are_unavailable() {
    let (_host, store) = replying([ok("ab").with("Content-Length", 9).closing()]).await;
    let error = read(&*store, "a").await.unwrap_err();
    assert!(error.kind() == Unavailable && !error.is(Mark::Unreachable), "{error}");

    let (url, _socket) = closed_port();
    let store = open(&url, &[], KEYS).unwrap();
    let error = read(&*store, "a").await.unwrap_err();
    assert!(error.is(Mark::Unreachable) && error.to_string().contains(&url), "{error}");
    assert!(
        store.upload("a", Upload::new(stream::empty())).await.unwrap_err().is(Mark::Unreachable)
    );
}

#[tokio::test]
async fn the_region_is_learnt_from_a_redirect() {
    let moved = refusal(301, "PermanentRedirect").with("x-amz-bucket-region", "eu-north-1");
    let (host, store) = replying([moved, ok("x"), ok("y")]).await;
    assert_eq!(read(&*store, "a").await.unwrap().unwrap(), b"x");
    assert_eq!(read(&*store, "b").await.unwrap().unwrap(), b"y");
    let signers: Vec<_> = host.requests().iter().filter_map(signer).collect();
    assert_eq!(signers, ["ENVKEY us-east-1", "ENVKEY eu-north-1", "ENVKEY eu-north-1"]);
}

#[tokio::test]
async fn options_beat_variables_which_beat_profiles() {
    let host = Host::start(|_| ok("")).await;
    let (closed, _socket) = closed_port();
    let home = tempfile::tempdir().unwrap();
    let folder = home.path().join(".aws");
    std::fs::create_dir(&folder).unwrap();
    std::fs::write(folder.join("config"), CONFIG.replace("ENDPOINT", &host.url)).unwrap();
    std::fs::write(folder.join("credentials"), CREDENTIALS).unwrap();
    let home = [("HOME", home.path().to_str().unwrap())];
    let open = |pairs, variables: Pairs| open(&host.url, pairs, &[variables, &home].concat());

    let own = [
        ("access_key_id", "OWN"),
        ("secret_access_key", "hush"),
        ("region", "auto"),
        ("endpoint", &host.url),
    ];
    let cases: [(Pairs, Pairs, Option<&str>); 8] = [
        (&[], &[], Some("DEFAULTKEY eu-west-1")),
        (&[], KEYS, Some("ENVKEY eu-west-1")),
        (&[("profile", "lab")], KEYS, Some("LABKEY ap-south-1")),
        (&[], &[("AWS_PROFILE", "lab"), ("AWS_DEFAULT_REGION", "a")], Some("LABKEY a")),
        (&[], &[("AWS_REGION", "b"), ("AWS_DEFAULT_REGION", "a")], Some("DEFAULTKEY b")),
        (
            &[],
            &[("AWS_ENDPOINT_URL_S3", &host.url), ("AWS_ENDPOINT_URL", &closed)],
            Some("DEFAULTKEY eu-west-1"),
        ),
        (&own, &[KEYS[0], KEYS[1], ("AWS_ENDPOINT_URL_S3", &closed)], Some("OWN auto")),
        (&[("anonymous", "true")], KEYS, None),
    ];
    for (pairs, variables, expected) in cases {
        read(&*open(pairs, variables).unwrap(), "a").await.unwrap();
        assert_eq!(signer(&host.requests().pop().unwrap()).as_deref(), expected);
    }
    assert_eq!(host.requests()[2].header("x-amz-security-token"), Some("labtoken=="));

    let lab = options(&[("profile", "lab")]);
    let lookup = |name: &str| (name == "HOME").then(|| home[0].1.to_owned());
    let endpoint = super::Settings::new(&lab, &lookup).s3_endpoint().unwrap().unwrap();
    assert_eq!(endpoint.as_str(), format!("{}/", host.url));

    for (variable, words) in [
        (("AWS_PROFILE", "login"), "`login`: `login_session` is not supported"),
        (("AWS_PROFILE", "role"), "`role`: `mfa_serial` is not supported"),
        (("AWS_PROFILE", "typo"), "`typo` is in neither"),
        (("AWS_ACCESS_KEY_ID", "hush"), "needed together"),
        (("AWS_ENDPOINT_URL", "http://me:hush@localhost"), "no user or query"),
        (("AWS_REGION", "a/b"), "not the name of a region"),
    ] {
        let error = open(&[], &[variable]).unwrap_err().to_string();
        assert!(error.contains(words) && !error.contains("hush"), "{error}");
    }
}

#[tokio::test]
async fn without_credentials_the_error_says_how_to_read_anonymously() {
    let says_how = |error: Error| {
        assert_eq!(error.kind(), PermissionDenied);
        assert!(error.to_string().contains("`anonymous=true`"), "{error}");
    };
    let host = Host::start(|_| Reply::new(404, "")).await;
    says_how(open(&host.url, &[], &[("AWS_EC2_METADATA_DISABLED", "True")]).unwrap_err());
    let patient = [("AWS_METADATA_SERVICE_TIMEOUT", "600")];
    says_how(read(&*open(&host.url, &[], &patient).unwrap(), "a").await.unwrap_err());
    let targets: Vec<_> = host.requests().into_iter().map(|request| request.target).collect();
    assert_eq!(targets, ["/latest/api/token", "/latest/meta-data/iam/security-credentials/"]);

    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let store = open(&format!("http://{}", silent.local_addr().unwrap()), &[], &[]).unwrap();
    for outcome in future::join_all((0..8).map(|_| read(&*store, "a"))).await {
        says_how(outcome.unwrap_err());
    }
}

#[tokio::test]
async fn an_instance_role_is_fetched_once() {
    let keys = r#"{"AccessKeyId": "ROLEKEY", "SecretAccessKey": "hush", "Token": "t",
        "Expiration": "2200-01-01T00:00:00Z"}"#;
    let host = Host::replying(["token", "reader", keys, "x", "x"].map(ok)).await;
    // Credentials outlive this test, and its port may serve another.
    let url = format!("{}/{}", host.url, fastrand::u64(..));
    let variables = [("AWS_METADATA_SERVICE_TIMEOUT", "600")];
    let [first, second] = [(); 2].map(|()| open(&url, &[], &variables).unwrap());
    future::try_join(read(&*first, "a"), read(&*second, "b")).await.unwrap();
    assert_eq!(Vec::from_iter(host.requests().iter().filter_map(signer)), ["ROLEKEY us-east-1"; 2]);
}

#[tokio::test]
async fn a_refused_web_identity_does_not_show_its_token() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "hush").unwrap();
    let host = Host::replying([refusal(400, "InvalidIdentityToken")]).await;
    let path = ("AWS_WEB_IDENTITY_TOKEN_FILE", file.path().to_str().unwrap());
    let variables = [path, ("AWS_ROLE_ARN", "reader"), ("AWS_ENDPOINT_URL_STS", &host.url)];
    let error = read(&*open(&host.url, &[], &variables).unwrap(), "a").await.unwrap_err();
    assert_eq!(error.kind(), PermissionDenied);
    assert!(error.to_string().ends_with("from STS: HTTP 400 Bad Request (InvalidIdentityToken)"));
}

#[tokio::test]
async fn a_listing_survives_a_failed_page_and_skips_its_own_marker() {
    let page = |key, more| {
        let object = format!(
            "<Key>{key}</Key><Size>0</Size><LastModified>2024-01-01T00:00:00Z</LastModified>"
        );
        ok(format!("<ListBucketResult><Contents>{object}</Contents>{more}</ListBucketResult>"))
    };
    let first = page("a/", "<NextContinuationToken>next</NextContinuationToken>");
    let (host, store) = replying([first, refusal(503, "SlowDown"), page("a/b", "")]).await;
    assert_eq!(names(&*store, "a", List::default()).await, ["b"]);
    assert!(host.requests()[2].target.contains("continuation-token=next"));
}

fn begun() -> Reply {
    ok("<InitiateMultipartUploadResult><UploadId>up</UploadId></InitiateMultipartUploadResult>")
}

#[tokio::test]
async fn an_upload_retries_its_parts_and_knows_its_own_object() {
    let (mut mark, mut failed) = (String::new(), false);
    let host = Host::start(move |request| {
        match (&*request.method, request.header("x-amz-meta-hyperslab")) {
            ("POST", Some(note)) => {
                mark = note.to_owned();
                begun()
            }
            ("PUT", _) if !std::mem::replace(&mut failed, true) => refusal(503, "SlowDown"),
            ("PUT", _) => ok(""),
            // As after a completion whose reply was lost.
            ("POST", None) => refusal(404, "NoSuchUpload"),
            _ => ok("").with("x-amz-meta-hyperslab", &mark),
        }
    })
    .await;
    let all = pattern(9 << 20);
    let upload = Upload::new(stream::iter([Ok(all.clone())]));
    open(&host.url, &[], KEYS).unwrap().upload("a", upload).await.unwrap();
    let mut parts: Vec<_> =
        host.requests().into_iter().filter(|request| request.method == "PUT").skip(1).collect();
    parts.sort_by(|a, b| a.target.cmp(&b.target));
    assert!(parts.into_iter().map(|part| part.body).collect::<Vec<_>>().concat() == all);
}

#[tokio::test]
async fn a_failed_or_dropped_upload_is_aborted() {
    for dropped in [false, true] {
        let (sender, mut methods) = tokio::sync::mpsc::unbounded_channel();
        let host = Host::start(move |request| {
            sender.send(request.method.clone()).unwrap();
            if request.method == "PUT" && !dropped { refusal(403, "AccessDenied") } else { begun() }
        })
        .await;
        let store = open(&host.url, &[], KEYS).unwrap();
        let endless = stream::iter([Ok(pattern(9 << 20))]).chain(stream::pending());
        let mut wait_for = async |method| while methods.recv().await.unwrap() != method {};
        tokio::select! {
            outcome = store.upload("a", Upload::new(endless)) => assert_eq!(outcome.unwrap_err().kind(), PermissionDenied),
            () = wait_for("PUT"), if dropped => {}
        }
        wait_for("DELETE").await;
        assert_eq!(host.requests().pop().unwrap().target, "/bucket/a?uploadId=up");
    }
}
