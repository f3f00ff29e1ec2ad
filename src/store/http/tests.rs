use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::{TryStreamExt, future};

use crate::error::ErrorKind::*;
use crate::error::Mark;
use crate::store::tests::host::{Host, Reply, closed_port, gzip};
use crate::store::tests::{content, open, options, part, read};
use crate::store::*;

async fn replying(replies: impl IntoIterator<Item = Reply>) -> (Host, Arc<dyn Store>) {
    let host = Host::replying(replies).await;
    let (store, _) = open(&host.url, &[]);
    (host, store)
}

/// A store whose tokens are numbered from 0.
fn with_tokens(url: &str, lifetime: Duration, pairs: &[(&str, &str)]) -> Arc<dyn Store> {
    let (mut options, count) = (options(pairs), AtomicUsize::new(0));
    options.tokens = Some(Arc::new(move || {
        let token = Token::new(count.fetch_add(1, Ordering::Relaxed).to_string());
        Box::pin(future::ok(token.expires_in(lifetime)))
    }));
    resolve(url.as_ref(), &options).unwrap().0
}

#[tokio::test]
async fn only_404_and_410_are_absent_and_the_connection_lasts() {
    let kinds = [
        (404, None),
        (410, None),
        (400, Some(Io)),
        (401, Some(PermissionDenied)),
        (403, Some(PermissionDenied)),
        (405, Some(Io)),
        (408, Some(Unavailable)),
        (429, Some(Unavailable)),
        (507, Some(Io)),
        (503, Some(Unavailable)),
        (302, Some(Io)),
    ];
    let (host, store) = replying(kinds.map(|(status, _)| Reply::new(status, "page"))).await;
    for (status, kind) in kinds {
        match read(&*store, "a").await {
            Ok(found) => assert_eq!((found, kind), (None, None)),
            Err(error) => {
                assert_eq!(Some(error.kind()), kind);
                assert!(error.to_string().starts_with(&format!("{}/a: HTTP {status}", host.url)));
            }
        }
    }
    assert!(host.requests().iter().all(|request| request.connection == 0));
}

#[tokio::test]
async fn the_spelling_and_query_of_a_url_go_with_every_key() {
    let host = Host::start(|_| Reply::new(404, "")).await;
    let (store, key) = open(format!("{}/refs%2F1/x/a+b%20c/?s=%2F+#top", host.url), &[]);
    assert_eq!(key, "x/a+b c");
    for key in ["x/a+b c", "x/a+b c/é+?#%", "x/.zgroup"] {
        read(&*store, key).await.unwrap();
    }
    let targets: Vec<_> = host.requests().into_iter().map(|request| request.target).collect();
    let paths = ["a+b%20c", "a+b%20c/%C3%A9%2B%3F%23%25", ".zgroup"];
    assert_eq!(targets, paths.map(|path| format!("/refs%2F1/x/{path}?s=%2F+")));
}

#[tokio::test]
async fn secrets_stay_with_the_first_origin() {
    let other =
        Host::replying([Reply::new(307, "").with("Location", "/d"), Reply::new(200, "data")]).await;
    let away = Reply::new(302, "").with("Location", format!("{}/c", other.url));
    let first = Host::replying([Reply::new(301, "").with("Location", "b"), away]).await;
    let url = format!("{}/a?sig=hush", first.url.replace("//", "//me:p%40ss@"));
    let (store, key) = open(url, &[("header.X-Key", "hush")]);
    assert_eq!(
        content(store.get(&key, part(0..2)).await.unwrap().unwrap()).await.unwrap(),
        b"data"
    );
    for request in first.requests() {
        assert_eq!(request.header("authorization"), Some("Basic bWU6cEBzcw=="));
        assert_eq!(request.header("x-key"), Some("hush"));
    }
    for request in other.requests() {
        assert_eq!(
            (request.header("authorization"), request.header("range")),
            (None, Some("bytes=0-1"))
        );
        assert!(!format!("{request:?}").contains("hush"));
    }
}

#[tokio::test]
async fn a_folder_is_no_object_and_redirects_end() {
    let (_host, store) = replying([Reply::new(301, "").with("Location", "/a/")]).await;
    assert_eq!(read(&*store, "a").await.unwrap(), None);
    let host = Host::start(|_| Reply::new(302, "").with("Location", "/a")).await;
    let error = read(&*open(&host.url, &[]).0, "a").await.unwrap_err();
    assert!(error.to_string().ends_with("more than 10 redirects"));
}

#[tokio::test]
async fn a_token_is_shared_and_renewed_once_when_refused() {
    let host = Host::start(|request| match (&*request.target, request.header("authorization")) {
        ("/a", Some("Bearer 1")) => Reply::new(200, "data"),
        _ => Reply::new(401, ""),
    })
    .await;
    let store = with_tokens(&host.url, Duration::from_secs(3600), &[]);
    let reads = future::try_join_all((0..8).map(|_| read(&*store, "a"))).await.unwrap();
    assert_eq!(reads, vec![Some(b"data".to_vec()); 8]);
    let before = host.requests().len();
    assert_eq!(read(&*store, "b").await.unwrap_err().kind(), PermissionDenied);
    assert_eq!(host.requests().len(), before + 2);
}

#[tokio::test]
async fn an_expired_token_is_not_sent_again() {
    let host =
        Host::start(|request| Reply::new(200, request.header("authorization").unwrap())).await;
    let store = with_tokens(&host.url, Duration::ZERO, &[("header.Authorization", "overridden")]);
    for expected in [b"Bearer 0", b"Bearer 1"] {
        assert_eq!(read(&*store, "a").await.unwrap().unwrap(), expected);
    }
}

#[tokio::test]
async fn a_wrong_or_cut_reply_is_an_error() {
    let ranged = |range, body| Reply::new(206, body).with("Content-Range", range);
    let encoded = |name, body: &[u8]| Reply::new(200, body).with("Content-Encoding", name);
    let packed = gzip(b"abcdefgh");
    for (reply, kind) in [
        (ranged("bytes 0-3/9", "abcd"), Io),
        (ranged("bytes 3-5/9", "def"), Io),
        (ranged("bytes 2-1/9", ""), Io),
        (ranged("bytes 2-18446744073709551615/9", "cdef"), Io),
        (Reply::new(206, "cdef"), Io),
        (ranged("bytes 2-5/9", "cdefg"), Io),
        (ranged("bytes 2-5/9", "cd").closing(), Unavailable),
        (Reply::new(200, "ab").with("Content-Length", 9).closing(), Unavailable),
        (encoded("gzip", &packed[..packed.len() - 3]), Corrupt),
        (encoded("gzip", b"this is not gzip at all"), Corrupt),
        (encoded("br", b""), Unsupported),
    ] {
        let (_host, store) = replying([reply]).await;
        let outcome = async { content(store.get("a", part(2..6)).await?.unwrap()).await }.await;
        assert_eq!(outcome.unwrap_err().kind(), kind);
    }
}

#[tokio::test]
async fn gzip_inflates_in_small_pieces_and_across_members() {
    let body = [gzip(&vec![7; 8 << 20]), gzip(b"end")].concat();
    let (_host, store) = replying([Reply::new(200, body).with("Content-Encoding", "gzip")]).await;
    let object = store.get("a", Get::default()).await.unwrap().unwrap();
    assert_eq!(object.size, None);
    let pieces: Vec<_> = object.body.try_collect().await.unwrap();
    assert!(pieces.iter().all(|piece| piece.len() <= 256 << 10));
    assert!(pieces.concat() == [&vec![7; 8 << 20][..], b"end"].concat());
}

#[tokio::test]
async fn without_a_strong_etag_the_version_is_weak_and_still_checked() {
    let dated = |day| Reply::new(200, "abc").with("ETag", "W/\"1\"").with("Last-Modified", day);
    let tagged = Reply::new(200, "abc").with("ETag", "\"1\"");
    let (_host, store) =
        replying([dated("Monday"), dated("Monday").closing(), dated("Friday"), tagged]).await;
    let version = store.get("a", Get::default()).await.unwrap().unwrap().version;
    assert!(version.as_ref().unwrap().is_weak());
    let pinned = Get { version, ..Get::default() };
    store.get("a", pinned.clone()).await.unwrap().unwrap();
    assert_eq!(store.get("a", pinned).await.unwrap_err().kind(), Conflict);
    assert!(!store.get("a", Get::default()).await.unwrap().unwrap().version.unwrap().is_weak());
}

#[tokio::test]
async fn a_refused_connection_is_unreachable_and_shows_no_secret() {
    let (url, _socket) = closed_port();
    let (store, key) = open(format!("{}/a?sig=hush", url.replace("//", "//me:hush@")), &[]);
    let error = read(&*store, &key).await.unwrap_err();
    assert!(error.is(Mark::Unreachable), "{error}");
    assert!(!format!("{error:?} {store:?}").contains("hush"));
}

fn aged(tag: &str, seconds: u32, body: &str) -> Reply {
    Reply::new(200, body)
        .with("ETag", tag)
        .with("Last-Modified", "Mon, 01 Jan 2024 00:00:10 GMT")
        .with("Date", format!("Mon, 01 Jan 2024 00:00:{seconds:02} GMT"))
}

#[tokio::test]
async fn an_etag_is_weak_while_its_object_is_under_two_seconds_old() {
    let dates = [(5, true), (10, true), (11, true), (12, false), (59, false)];
    let (_host, store) = replying(dates.map(|(now, _)| aged("\"a\"", now, ""))).await;
    for (now, weak) in dates {
        let version = store.get("a", Get::default()).await.unwrap().unwrap().version.unwrap();
        assert_eq!(version.is_weak(), weak, "at {now}");
    }
}

#[tokio::test]
async fn a_read_pinned_to_a_fresh_etag_waits_for_the_last_content_that_has_it() {
    let (a, b) = ("\"a\"", "\"b\"");
    let replies = [aged(a, 10, "1"), aged(a, 11, "2"), aged(a, 12, "3"), aged(b, 13, "4")];
    let (_host, store) = replying(replies).await;
    let version = store.get("a", Get::default()).await.unwrap().unwrap().version;
    let pinned = || store.get("a", Get { version: version.clone(), ..Get::default() });
    assert_eq!(content(pinned().await.unwrap().unwrap()).await.unwrap(), b"3");
    assert_eq!(pinned().await.unwrap_err().kind(), Conflict);
}

fn piece(span: &str, tag: &str, body: &str) -> Reply {
    Reply::new(206, body).with("Content-Range", format!("bytes {span}/9")).with("ETag", tag)
}

#[tokio::test]
async fn a_short_part_is_continued_at_its_version() {
    let replies = [piece("2-4", "a", "cde"), piece("5-5", "a", "f"), piece("6-7", "a", "gh")];
    let (host, store) = replying(replies).await;
    let object = store.get("a", part(2..8)).await.unwrap().unwrap();
    assert_eq!(object.range, Some(2..8));
    assert_eq!(content(object).await.unwrap(), b"cdefgh");
    let last = host.requests().pop().unwrap();
    assert_eq!((last.header("range"), last.header("if-match")), (Some("bytes=6-7"), Some("a")));

    let (_host, store) = replying([piece("0-4", "a", "abcde"), piece("5-8", "a", "fghi")]).await;
    assert_eq!(read(&*store, "a").await.unwrap().unwrap(), b"abcdefghi");
}

#[tokio::test]
async fn a_short_part_is_never_joined_to_other_bytes() {
    for (second, version, kind) in [
        (piece("5-5", "b", "f"), None, Unavailable),
        (piece("5-5", "b", "f"), Some(Version::new("a")), Conflict),
        (Reply::new(404, ""), None, Unavailable),
        (piece("2-4", "a", "cde"), None, Io),
        (Reply::new(200, "abcdefghi").with("ETag", "a"), None, Io),
    ] {
        let (_host, store) = replying([piece("2-4", "a", "cde"), second]).await;
        let object = store.get("a", Get { version, ..part(2..6) }).await.unwrap().unwrap();
        assert_eq!(content(object).await.unwrap_err().kind(), kind);
    }
}

#[tokio::test]
async fn a_short_part_that_no_version_vouches_for_gives_way_to_the_whole() {
    const DAY: &str = "Mon, 01 Jan 2024 00:00:00 GMT";
    let weak = |span: &str, body: &str| piece(span, "W/a", body);
    let fresh = piece("2-4", "a", "cde").with("Last-Modified", DAY).with("Date", DAY);
    for first in [weak("2-4", "cde"), fresh] {
        let (_host, store) = replying([first, Reply::new(200, "ABCDEFGHI")]).await;
        let object = store.get("a", part(2..6)).await.unwrap().unwrap();
        assert_eq!(object.range, None);
        assert_eq!(content(object).await.unwrap(), b"ABCDEFGHI");
    }

    let (_host, store) = replying([weak("2-4", "cde"), weak("0-4", "abcde")]).await;
    assert_eq!(store.get("a", part(2..6)).await.unwrap_err().kind(), Unavailable);

    let settled = [weak("2-4", "cde"), weak("5-5", "f")];
    let (_host, store) = replying(settled.map(|reply| reply.with("Last-Modified", DAY))).await;
    let object = store.get("a", part(2..6)).await.unwrap().unwrap();
    assert_eq!(content(object).await.unwrap(), b"cdef");
}

#[tokio::test]
async fn a_redirect_is_followed_once_until_it_expires() {
    let valid = Arc::new(AtomicUsize::new(0));
    let (signed, checked) = (valid.clone(), valid.clone());
    let cdn = Host::start(move |request| {
        match request.target == format!("/f?sig={}", checked.load(Ordering::Relaxed)) {
            true => piece("0-1", "a", "ab"),
            false => Reply::new(404, "expired"),
        }
    })
    .await;
    let link = format!("{}/f?sig=", cdn.url);
    let hub = Host::start(move |request| {
        let link = format!("{link}{}", signed.load(Ordering::Relaxed));
        let seconds = if request.target == "/lasting" { 3000 } else { 0 };
        let lifetime = format!("private, max-age={seconds}");
        Reply::new(302, "").with("Location", link).with("Cache-Control", lifetime)
    })
    .await;
    let (store, _) = open(&hub.url, &[("header.X-Key", "hush")]);
    let redirects_after = async |key, count| {
        let get = |_| async { content(store.get(key, part(0..2)).await?.unwrap()).await };
        let parts = future::try_join_all((0..count).map(get)).await.unwrap();
        assert_eq!(parts, vec![b"ab"; count]);
        hub.requests().len()
    };
    assert_eq!(redirects_after("a", 1).await, 1);
    assert_eq!(redirects_after("a", 8).await, 1);
    assert_eq!(redirects_after("lasting", 8).await, 2);
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(61)).await;
    tokio::time::resume();
    assert_eq!(redirects_after("lasting", 8).await, 2);
    assert_eq!(redirects_after("a", 8).await, 3);
    valid.store(1, Ordering::Relaxed);
    assert_eq!(redirects_after("a", 8).await, 4);
    store.get("a", Get::default()).await.unwrap();
    assert_eq!(hub.requests().len(), 5);
    assert!(cdn.requests().iter().all(|request| request.header("x-key").is_none()));
}

#[tokio::test]
async fn a_request_for_the_first_byte_sees_a_new_redirect() {
    let cdn = Host::start(|request| piece("0-0", &request.target, "x")).await;
    let targets = ["/old", "/new"];
    let moved = targets.map(|to| Reply::new(302, "").with("Location", format!("{}{to}", cdn.url)));
    let (_hub, store) = replying(moved).await;
    for tag in targets {
        let object = store.get("a", part(0..1)).await.unwrap().unwrap();
        assert_eq!(object.version, Some(Version::new(tag)));
    }
}

#[tokio::test]
async fn retry_after_holds_every_store_of_that_host() {
    let dated = Reply::new(503, "")
        .with("Date", "Mon, 01 Jan 2024 00:00:00 GMT")
        .with("Retry-After", "Mon, 01 Jan 2024 00:20:00 GMT");
    for refusal in [Reply::new(429, "").with("Retry-After", 1200), dated] {
        let (host, store) = replying([refusal, Reply::new(200, "data")]).await;
        let wait = read(&*store, "a").await.unwrap_err().wait().unwrap();
        assert_eq!(wait, Duration::from_secs(1200));
        let (second, _) = open(format!("{}/elsewhere", host.url), &[]);
        assert!(read(&*second, "b").await.unwrap_err().wait().unwrap() <= wait);
        assert_eq!(host.requests().len(), 1);
        tokio::time::pause();
        tokio::time::advance(wait).await;
        tokio::time::resume();
        assert_eq!(read(&*second, "b").await.unwrap().unwrap(), b"data");
    }
}
