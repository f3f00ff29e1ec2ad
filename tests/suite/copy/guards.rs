//! What a copy refuses, and that it then has changed nothing.

use hyperslab::store::{BoxFuture, Get, Object};
use hyperslab::{Group, copy};

use super::*;

const OVERLAP: &str = "is the source";

#[tokio::test]
async fn bad_settings_delete_nothing() {
    use ErrorKind::{AlreadyExists, InvalidInput, TooLarge};
    let store = store();
    let source = filled(store.at("a"), &[4, 4], &[2, 2]).await;
    filled(store.at("b"), &[4, 4], &[4, 4]).await;
    let (plain, to_file) = (copy(&source, store.at("b")), copy(&source, store.at("c.npy")));
    let (keep, replace) = (|| plain.clone(), || plain.clone().overwrite(true));
    for (job, kind, words) in [
        (keep(), AlreadyExists, "already exists"),
        (keep().resume(true), AlreadyExists, "chunks"),
        (keep().part(1, 2), AlreadyExists, "chunks"),
        (keep().chunks([4, 4]).part(1, 1), AlreadyExists, "resume"),
        (keep().chunks([4, 4]).compressor(Compressor::none()).resume(true), AlreadyExists, "compr"),
        (keep().part(0, 2), InvalidInput, "part 0"),
        (keep().part(3, 2), InvalidInput, "part 3"),
        (replace().part(1, 2), InvalidInput, "`part`"),
        (replace().resume(true), InvalidInput, "`resume`"),
        (replace().chunks([2]), InvalidInput, "rank"),
        (replace().chunks([0, 2]), InvalidInput, "at least 1"),
        (replace().compressor(Compressor::gzip(77)), InvalidInput, "77"),
        (replace().memory(0), InvalidInput, "memory"),
        (replace().chunks([4, 3]).memory(47), TooLarge, "memory"),
        (to_file.clone().chunks([1, 1]), InvalidInput, "`chunks`"),
        (to_file.clone().compressor(Compressor::none()), InvalidInput, "`compressor`"),
        (to_file.clone().part(1, 2), InvalidInput, "`part`"),
        (to_file.clone().resume(true), InvalidInput, "`resume`"),
    ] {
        refused(job.run().await, kind, words);
        assert_eq!(keys(&store, "b").await, [".zarray", "0.0"]);
    }
    replace().run().await.unwrap();
    assert_eq!(keys(&store, "b").await, keys(&store, "a").await);

    Array::open(store.at("b")).await.unwrap().update_attributes([("of", "other")]).await.unwrap();
    refused(keep().resume(true).run().await, AlreadyExists, "attributes");
}

#[cfg(unix)]
#[tokio::test]
async fn the_source_is_safe_however_a_path_is_spelled() {
    use std::os::unix::fs::symlink;
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| format!("{}/{name}", folder.path().display());
    Group::create(at("g")).await.unwrap();
    let source = filled(at("g/a"), &[4], &[2]).await;
    counting(&[4]).save(at("g/in.npy")).await.unwrap();
    symlink(at("g"), at("link")).unwrap();
    symlink(at("g/in.npy"), at("link.npy")).unwrap();

    let spellings = ["g/a", "g/a/", "g/a/.zarray", "g/x/../a", "link/a", "link", "g", "g/a/in/x"];
    let url = format!("file://{}", at("g/%61"));
    for dest in spellings.map(at).into_iter().chain([url, at("g/a/x.npy")]) {
        refused(copy(&source, dest).overwrite(true).run().await, ErrorKind::InvalidInput, OVERLAP);
    }
    for file in ["g/in.npy", "link.npy"] {
        let file = Array::open(at(file)).await.unwrap();
        for dest in ["g", "link/in.npy"] {
            let outcome = copy(&file, at(dest)).overwrite(true).run().await;
            refused(outcome, ErrorKind::InvalidInput, OVERLAP);
        }
    }
    // The source's member lies in the destination, and then the destination has a link to the source.
    Group::create(at("h")).await.unwrap();
    symlink(at("g/a"), at("h/a")).unwrap();
    let outcome = copy(Group::open(at("h")).await.unwrap(), at("g")).overwrite(true).run().await;
    refused(outcome, ErrorKind::InvalidInput, OVERLAP);
    refused(copy(&source, at("h")).overwrite(true).run().await, ErrorKind::InvalidInput, OVERLAP);
    std::fs::rename(at("h/a"), at("h/other")).unwrap();
    copy(&source, at("h")).overwrite(true).run().await.unwrap();
    copy(&source, at("g/ab")).run().await.unwrap();
    for name in ["g/a", "g/in.npy", "h", "g/ab"] {
        assert_eq!(values(at(name)).await, counting(&[4]));
    }
}

/// Another store's `www`, as a web server would show it.
#[derive(Debug)]
struct Mirror(Arc<Watched>);

impl Store for Mirror {
    fn get<'a>(&'a self, key: &'a str, request: Get) -> BoxFuture<'a, Option<Object>> {
        Box::pin(async move { self.0.get(&format!("www/{key}"), request).await })
    }
}

#[tokio::test]
async fn stores_are_told_apart_by_what_they_hold() {
    let (one, other) = (store(), store());
    Group::create(one.at("www/g")).await.unwrap();
    let source = filled(one.at("www/g/a"), &[4], &[2]).await;
    counting(&[4]).save(one.at("www/g/in.npy")).await.unwrap();
    let before = keys(&one, "www").await;

    let mirror = Location::in_store(Arc::new(Mirror(one.clone())), "g/a");
    let (mirrored, file) = (Array::open(mirror).await, Array::open(one.at("www/g/in.npy")).await);
    let (mirrored, file) = (mirrored.unwrap(), file.unwrap());
    for job in [
        copy(&source, Location::in_store(Arc::new(one.inner.clone()), "www/g/a")).overwrite(true),
        copy(&source, one.at("www/g/a/b")),
        copy(&source, one.at("www")).overwrite(true),
        copy(&mirrored, one.at("www/g/a")).overwrite(true),
        copy(&mirrored, one.at("www/g")).overwrite(true),
        copy(&file, one.at("www/g")).overwrite(true),
        copy(&file, one.at("www/g/in.npy")).overwrite(true),
    ] {
        refused(job.run().await, ErrorKind::InvalidInput, OVERLAP);
        assert_eq!(keys(&one, "www").await, before);
    }
    for _ in 0..2 {
        copy(&source, other.at("www/g/a")).overwrite(true).run().await.unwrap();
    }
    assert_eq!(keys(&other, "www/g/a").await, [".zarray", "0", "1"]);
}
