use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::sync::Arc;

use tempfile::TempDir;

use crate::error::ErrorKind;
use crate::store::tests::{content, names, open, pattern, read, recursive};
use crate::store::*;

/// A store opened at `home`, which is a new folder inside a temporary one.
struct Scratch {
    store: Arc<dyn Store>,
    key: String,
    home: PathBuf,
    outer: TempDir,
}

impl Scratch {
    fn new(fsync: &str) -> Scratch {
        let outer = tempfile::tempdir().unwrap();
        let home = outer.path().canonicalize().unwrap().join("home");
        fs::create_dir(&home).unwrap();
        let (store, key) = open(&home, &[("fsync", fsync)]);
        Scratch { store, key, home, outer }
    }

    fn key(&self, name: &str) -> String {
        join(&self.key, name)
    }

    fn direct(&self) -> &dyn Direct {
        self.store.direct().unwrap()
    }

    async fn list(&self, request: List) -> Vec<String> {
        names(&*self.store, &self.key, request).await
    }
}

#[tokio::test]
async fn staged_content_is_hidden_until_committed_and_goes_when_dropped() {
    let scratch = Scratch::new("true");
    let key = scratch.key("a/b/0.0");
    let staged = scratch.direct().stage(&key, None, b"new").unwrap();
    assert_eq!(scratch.list(recursive()).await, [""; 0]);
    let leftovers = scratch.list(List { leftovers: true, ..recursive() }).await;
    assert!(leftovers.len() == 1 && leftovers[0].starts_with("a/b/.hyperslab-"));
    assert_eq!(read(&*scratch.store, &scratch.key(&leftovers[0])).await.unwrap(), None);
    drop(staged);
    assert_eq!(fs::read_dir(&scratch.home).unwrap().count(), 0);

    let mut staged = scratch.direct().stage(&key, None, b"new").unwrap();
    assert!(!staged.try_commit(&Condition::Absent).unwrap(), "it has to wait for the disk");
    staged.commit(&Condition::Absent).unwrap();
    fs::write(scratch.home.join("plain"), "").unwrap();
    let mode = |name| fs::metadata(scratch.home.join(name)).unwrap().permissions().mode();
    assert_eq!(mode("a/b/0.0"), mode("plain"));
}

#[test]
fn a_commit_needs_the_folder_and_an_open_file_keeps_its_version() {
    let scratch = Scratch::new("false");
    let (key, direct) = (scratch.key("0"), scratch.direct());
    let old = pattern(300_000);
    fs::write(scratch.home.join("0"), &old).unwrap();
    let reader = direct.open(&key).unwrap().unwrap();

    let mut staged = direct.stage(&key, None, b"new").unwrap();
    let at_old = Condition::At(direct.version_of(&old));
    let other_writer = fs::File::open(&scratch.home).unwrap();
    other_writer.lock().unwrap();
    assert!(!staged.try_commit(&at_old).unwrap());
    other_writer.unlock().unwrap();
    assert!(staged.try_commit(&at_old).unwrap());
    assert_eq!(fs::read(scratch.home.join("0")).unwrap(), b"new");

    let mut tail = [0; 4];
    reader.read_at(299_996, &mut tail).unwrap();
    assert_eq!(tail, old[299_996..]);
    assert_eq!(reader.read_at(299_997, &mut tail).unwrap_err().kind(), ErrorKind::Corrupt);
}

#[test]
fn a_commit_without_fsync_keeps_every_condition_and_waits_for_the_lock() {
    let scratch = Scratch::new("false");
    let (key, direct) = (scratch.key("0"), scratch.direct());
    let stored = || fs::read_to_string(scratch.home.join("0")).ok();
    let commit = |text: &str, condition| {
        let outcome = direct.stage(&key, None, text.as_bytes()).unwrap().commit(&condition);
        (outcome.map_err(|error| error.kind()), stored())
    };
    let at = |text: &str| Condition::At(direct.version_of(text.as_bytes()));
    assert_eq!(commit("a", at("none")), (Err(ErrorKind::Conflict), None));

    let mut staged = direct.stage(&key, None, b"b").unwrap();
    let other_writer = fs::File::open(&scratch.home).unwrap();
    other_writer.lock().unwrap();
    assert!(!staged.try_commit(&Condition::Always).unwrap() && stored().is_none());
    other_writer.unlock().unwrap();
    assert!(staged.try_commit(&Condition::Always).unwrap());

    assert_eq!(commit("c", Condition::Absent), (Err(ErrorKind::Conflict), Some("b".into())));
    assert_eq!(commit("d", Condition::Always), (Ok(()), Some("d".into())));
    assert_eq!(commit("e", at("b")), (Err(ErrorKind::Conflict), Some("d".into())));
    assert_eq!(commit("f", at("d")), (Ok(()), Some("f".into())));
    assert_eq!(fs::read_dir(&scratch.home).unwrap().count(), 1);
    fs::write(scratch.home.join("plain"), "").unwrap();
    let mode = |name| fs::metadata(scratch.home.join(name)).unwrap().permissions().mode();
    assert_eq!(mode("0"), mode("plain"));
}

#[tokio::test]
async fn staged_content_outlasts_the_pruning_of_its_folder() {
    let (scratch, new) = (Scratch::new("false"), pattern(300_000));
    scratch.store.put(&scratch.key("a/0"), Put::new("old")).await.unwrap();
    let mut staged = scratch.direct().stage(&scratch.key("a/1"), None, &new).unwrap();
    scratch.store.delete(&scratch.key("a/0")).await.unwrap();
    staged.commit(&Condition::Absent).unwrap();
    assert!(fs::read(scratch.home.join("a/1")).unwrap() == new);
    assert_eq!(scratch.list(List { leftovers: true, ..recursive() }).await, [""; 0]);
}

#[tokio::test]
async fn a_large_file_is_streamed_from_one_version() {
    let (scratch, old) = (Scratch::new("false"), pattern(9 << 20));
    let (store, key) = (&scratch.store, scratch.key("large"));
    store.put(&key, Put::new(old.clone())).await.unwrap();
    let object =
        store.get(&key, Get { for_update: true, ..Get::default() }).await.unwrap().unwrap();
    let condition = Condition::At(object.version.clone().unwrap());
    store.put(&key, Put { condition, ..Put::new("new") }).await.unwrap();
    assert!(content(object).await.unwrap() == old);
}

#[tokio::test]
async fn what_is_not_a_regular_file_is_an_error() {
    let scratch = Scratch::new("false");
    assert!(
        std::process::Command::new("mkfifo")
            .arg(scratch.home.join("pipe"))
            .status()
            .unwrap()
            .success()
    );
    symlink("gone", scratch.home.join("broken")).unwrap();
    symlink("loop", scratch.home.join("loop")).unwrap();
    for (name, words) in
        [("pipe", "not a regular file"), ("broken", "target is missing"), ("loop", "cannot open")]
    {
        let error = read(&*scratch.store, &scratch.key(name)).await.unwrap_err().to_string();
        assert!(error.contains(name) && error.contains(words), "{error}");
    }
    for name in ["pipe/0", "broken/0", "loop/0"] {
        let error = scratch.store.put(&scratch.key(name), Put::new("")).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Io, "{error}");
    }
}

#[tokio::test]
async fn listing_follows_links_but_removal_does_not() {
    let scratch = Scratch::new("true");
    let outside = scratch.outer.path().join("outside");
    fs::create_dir_all(scratch.home.join("a/empty")).unwrap();
    fs::create_dir(&outside).unwrap();
    fs::write(outside.join("0"), "kept").unwrap();
    symlink(&outside, scratch.home.join("linked")).unwrap();
    symlink(&scratch.home, outside.join("back")).unwrap();
    symlink("../..", scratch.home.join("a/up")).unwrap();
    assert_eq!(scratch.list(recursive()).await, ["linked/0"]);

    let doomed = scratch.list(List { for_removal: true, ..recursive() }).await;
    assert_eq!(doomed, ["a/empty", "a/up", "linked"]);
    for name in doomed {
        scratch.store.delete(&scratch.key(&name)).await.unwrap();
    }
    assert!(!scratch.home.exists());
    assert_eq!(fs::read(outside.join("0")).unwrap(), b"kept");
}

#[tokio::test(flavor = "multi_thread")]
async fn pruning_stops_at_home_and_breaks_no_writer_or_listing() {
    let scratch = Scratch::new("false");
    let churn = async |name| {
        for _ in 0..200 {
            scratch.store.put(&scratch.key(name), Put::new("x")).await.unwrap();
            assert!(scratch.list(recursive()).await.iter().any(|found| found == name));
            scratch.store.delete(&scratch.key(name)).await.unwrap();
        }
    };
    tokio::join!(churn("a/b/0"), churn("a/b/1"), churn("a/c/0"));
    assert_eq!(fs::read_dir(scratch.outer.path()).unwrap().count(), 0);
}

#[test]
fn folders_are_resolved_and_a_linked_file_keeps_its_name() {
    let scratch = Scratch::new("false");
    fs::create_dir_all(scratch.home.join("deep/er")).unwrap();
    fs::write(scratch.home.join("deep/blob"), "").unwrap();
    symlink("deep/er", scratch.home.join("link")).unwrap();
    symlink("deep/blob", scratch.home.join("a.npy")).unwrap();
    for (path, name) in [
        ("link/", "deep/er"),
        ("link/../new/./x", "deep/new/x"),
        ("new/../link/x", "deep/er/x"),
        ("a.npy", "a.npy"),
    ] {
        assert_eq!(open(scratch.home.join(path), &[]).1, scratch.key(name));
    }
    let url = format!("{}/a%20b%23", url::Url::from_file_path(&scratch.home).unwrap());
    assert_eq!(open(url, &[]).1, scratch.key("a b#"));
    let (store, key) = open("new.zarr", &[]);
    assert_eq!(
        PathBuf::from(store.describe(&key)),
        std::env::current_dir().unwrap().join("new.zarr")
    );
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_name_that_is_not_utf8_can_be_a_root_but_is_not_listed() {
    use std::os::unix::ffi::OsStrExt;
    let scratch = Scratch::new("false");
    let odd = scratch.home.join(std::ffi::OsStr::from_bytes(b"caf\xe9"));
    let (store, key) = open(odd.join("a/b"), &[]);
    assert_eq!(key, "a/b");
    store.put(&key, Put::new("x")).await.unwrap();
    assert_eq!(fs::read(odd.join("a/b")).unwrap(), b"x");
    assert_eq!(scratch.list(recursive()).await, [""; 0]);
}

#[test]
fn a_file_is_staged_piece_by_piece_and_committed_at_its_version() {
    for fsync in ["true", "false"] {
        let (scratch, old) = (Scratch::new(fsync), pattern(300_000));
        let (key, direct) = (scratch.key("0"), scratch.direct());
        fs::write(scratch.home.join("0"), &old).unwrap();
        let (file, version) = direct.open_for_update(&key).unwrap().unwrap();
        assert_eq!((file.size(), &version), (300_000, &direct.version_of(&old)));
        let mut staged = direct.stage_empty(&key, Some(&scratch.key)).unwrap();
        staged.append(b"....body").unwrap();
        staged.write_at(0, b"head").unwrap();
        staged.append(b"tail").unwrap();
        assert_eq!(staged.commit(&Condition::Absent).unwrap_err().kind(), ErrorKind::Conflict);
        staged.commit(&Condition::At(version)).unwrap();
        assert_eq!(fs::read(scratch.home.join("0")).unwrap(), b"headbodytail");
        assert!(staged.append(b"late").is_err());
    }
}

#[test]
fn the_old_file_is_hashed_without_the_lock_but_a_change_since_is_seen() {
    let scratch = Scratch::new("false");
    let (key, direct, path) = (scratch.key("0"), scratch.direct(), scratch.home.join("0"));
    fs::write(&path, "old").unwrap();
    let other_writer = fs::File::open(&scratch.home).unwrap();
    other_writer.lock().unwrap();
    let mut staged = direct.stage(&key, None, b"new").unwrap();
    let at = |text: &str| Condition::At(direct.version_of(text.as_bytes()));
    assert_eq!(staged.try_commit(&at("older")).unwrap_err().kind(), ErrorKind::Conflict);
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| staged.commit(&at("old")));
        std::thread::sleep(std::time::Duration::from_millis(100));
        fs::write(scratch.home.join("aside"), "odd").unwrap();
        fs::rename(scratch.home.join("aside"), &path).unwrap();
        other_writer.unlock().unwrap();
        assert_eq!(waiting.join().unwrap().unwrap_err().kind(), ErrorKind::Conflict);
    });
    assert_eq!(fs::read(path).unwrap(), b"odd");
}

#[test]
fn a_claim_holds_back_the_swaps_of_other_stores_alone() {
    let scratch = Scratch::new("false");
    let (key, other) = (scratch.key("0"), open(&scratch.home, &[("fsync", "false")]).0);
    fs::write(scratch.home.join("0"), "same").unwrap();
    let swaps = |direct: &dyn Direct| {
        let condition = Condition::At(direct.version_of(b"same"));
        match direct.stage(&key, None, b"same").unwrap().commit(&condition) {
            Err(error) if error.kind() == ErrorKind::Conflict => false,
            outcome => outcome.map(|()| true).unwrap(),
        }
    };
    let claim = scratch.direct().claim(&key).unwrap();
    assert!(!swaps(other.direct().unwrap()));
    drop(claim);
    assert!(swaps(other.direct().unwrap()));
    let _claim = scratch.direct().claim(&key).unwrap();
    assert!(swaps(scratch.direct()));
}

#[test]
fn a_refused_full_sync_falls_back_to_the_plain_one() {
    use super::system::sync;
    let fails = |code| move |_: &fs::File| Err(std::io::Error::from_raw_os_error(code));
    let file = tempfile::tempfile().unwrap();
    sync(&file, fails(libc::ENOTSUP)).unwrap();
    sync(&file, fails(libc::ENOTTY)).unwrap();
    assert_eq!(sync(&file, fails(libc::EIO)).unwrap_err().raw_os_error(), Some(libc::EIO));
    // A pipe cannot be synced, which shows that the plain call is made.
    let pipe = fs::File::from(std::os::fd::OwnedFd::from(std::io::pipe().unwrap().1));
    assert_ne!(sync(&pipe, fails(libc::ENOTTY)).unwrap_err().raw_os_error(), Some(libc::ENOTTY));
}
