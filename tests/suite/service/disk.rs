//! Local writes that meet a held lock, a cancellation, a moved folder or unusual permissions.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;
use std::time::Duration;

use hyperslab::{Array, DataType, Engine, ErrorKind, Group, Location};

use super::support::{counting, rows, soon, until};
use crate::process::ran_in_own_process;

fn locked(folder: &Path) -> File {
    let handle = File::open(folder).unwrap();
    handle.lock().unwrap();
    handle
}

#[tokio::test]
async fn a_wait_for_a_suspended_writer_ends_with_the_folders_name() {
    for fsync in [true, false] {
        let scratch = tempfile::tempdir().unwrap();
        let folder = scratch.path().canonicalize().unwrap().join("a");
        rows(&folder, 2, 4).await;
        let location = Location::from(&folder).with_option("timeout_seconds", 0.1);
        let array = Array::open(location.with_option("fsync", fsync)).await.unwrap();
        let suspended = locked(&folder);
        let outcomes = [
            soon(array.write(0, counting([4], 50))).await,
            soon(array.write((0, 0..1), counting([1], 50))).await,
            soon(array.update_attributes([("a", 1)])).await,
            soon(array.resize([1, 4])).await,
        ];
        for error in outcomes.map(Result::unwrap_err) {
            assert_eq!(error.kind(), ErrorKind::Unavailable);
            assert!(
                error.to_string().contains(&format!("lock on {} ", folder.display())),
                "{error}"
            );
        }
        assert_eq!(array.read(..).await.unwrap(), counting([2, 4], 0));
        suspended.unlock().unwrap();
        array.write(0, counting([4], 50)).await.unwrap();
    }
}

#[tokio::test]
async fn a_cancelled_write_that_lands_later_leaves_the_cache() {
    for len in [4, 1] {
        let folder = tempfile::tempdir().unwrap();
        let engine = Engine::builder().cache(1 << 20, Duration::MAX).build().unwrap();
        let array = rows(Location::from(folder.path()).with_engine(engine.clone()), 1, 4).await;
        let files = || fs::read_dir(folder.path()).unwrap().count();
        let (before, other_writer) = (files(), locked(folder.path()));
        let staged = async {
            until(|| files() > before).await;
            tokio::time::sleep(Duration::from_millis(200)).await;
        };
        tokio::select! {
            _ = array.write((0, 0..len), counting([len], 50)) => panic!("the folder is locked"),
            () = staged => {}
        }
        assert_eq!(array.read(0).await.unwrap(), counting([4], 0));
        other_writer.unlock().unwrap();
        until(|| files() == before).await;
        let stored = Array::open(folder.path()).await.unwrap().read(0).await.unwrap();
        soon(async { while array.read(0).await.unwrap() != stored {} }).await;
    }
}

#[tokio::test]
async fn a_write_to_an_array_that_was_moved_away_makes_no_folder() {
    for options in [[true, false], [false, false], [true, true]] {
        let scratch = tempfile::tempdir().unwrap();
        let location = Location::from(scratch.path().join("g/a")).with_option("fsync", options[0]);
        let array = rows(location.with_option("single_writer", options[1]), 2, 4).await;
        fs::rename(scratch.path().join("g"), scratch.path().join("moved")).unwrap();
        for len in [4, 1] {
            let error = array.write((0, 0..len), counting([len], 50)).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::NotFound);
            assert!(error.to_string().contains("g/a: the folder has been moved"), "{error}");
        }
        assert!(!scratch.path().join("g").exists());
    }
}

#[tokio::test]
async fn a_rewrite_keeps_the_mode_and_the_group() {
    for fsync in [true, false] {
        let folder = tempfile::tempdir().unwrap();
        let array = rows(Location::from(folder.path()).with_option("fsync", fsync), 3, 4).await;
        let files = [("0.0", 0o600), ("1.0", 0o444), ("2.0", 0o664), (".zarray", 0o640)];
        let files = files.map(|(name, mode)| (folder.path().join(name), mode));
        for (path, mode) in &files {
            fs::set_permissions(path, Permissions::from_mode(*mode)).unwrap();
            // Only root, or a member, may pick this group.
            _ = chown(path, None, Some(1));
        }
        let access = || {
            let found = files.iter().map(|(path, _)| path.metadata().unwrap());
            Vec::from_iter(found.map(|found| (found.mode(), found.gid())))
        };
        let before = access();
        array.write(.., counting([3, 4], 50)).await.unwrap();
        assert_eq!(access(), before);
        array.write((.., 0), counting([3], 70)).await.unwrap();
        array.grow_to([4, 4]).await.unwrap();
        assert_eq!(access(), before);
    }
}

#[tokio::test]
#[allow(unsafe_code)]
async fn an_unreadable_lost_and_found_is_no_member_but_any_other_folder_is_an_error() {
    if ran_in_own_process() {
        return;
    }
    // SAFETY: the call takes no pointer. It fails unless this is root, who can read anything.
    unsafe { libc::seteuid(65534) };
    let folder = tempfile::tempdir_in("/tmp").unwrap();
    let group = Group::create(folder.path()).await.unwrap();
    Array::builder([1], DataType::UInt8).create_in(&group, "a").await.unwrap();
    let (lost, private) = (folder.path().join("lost+found"), folder.path().join("private"));
    fs::create_dir(&lost).unwrap();
    fs::set_permissions(&lost, Permissions::from_mode(0o000)).unwrap();
    assert_eq!(group.descendants().await.unwrap().len(), 1);
    group.consolidate().await.unwrap();
    fs::rename(&lost, &private).unwrap();
    assert_eq!(group.consolidate().await.unwrap_err().kind(), ErrorKind::PermissionDenied);
    fs::remove_dir(private).unwrap();
}
