//! Local disk.
//!
//! A write goes to a temporary file, which is renamed under a lock on its folder. A read takes no
//! lock: the open file keeps one version. The async methods wrap the blocking [`Direct`] path.

mod errors;
mod file;
mod folder;
mod listing;
mod lock;
mod mount;
mod path;
mod staged;
mod system;
#[cfg(test)]
#[cfg(unix)]
mod tests;
mod unnamed;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{TryStreamExt, stream};

use self::file::{BATCH_BYTES, OpenFile};
use self::listing::Walk;
use self::lock::Locks;
use self::staged::{StagedFile, Target};
pub(super) use self::system::open_file_limit;
pub(crate) use self::system::{content_stamp, stamp};
use self::unnamed::UnnamedFile;
use super::contract::*;
use super::direct::{Claim, Direct, Private, ReadAt, Staged, StagedWriter, blocking};
use super::key::{check_key, split};
use super::messages::*;
use super::options::StoreOptions;
use crate::error::{Error, Result};

/// How many entries of a listing cross from a blocking thread at a time.
const PAGE: usize = 1000;

#[derive(Clone, Debug)]
pub(super) struct LocalStore {
    root: Arc<Path>,
    /// The path that the caller named. Folders above it stay, even when they become empty.
    home: Arc<Path>,
    fsync: bool,
    locks: Arc<Locks>,
}

impl LocalStore {
    /// The store that holds `path`, and its key there.
    pub fn at(path: &Path, options: &StoreOptions) -> Result<(LocalStore, String)> {
        let home = path::real_path(path).map_err(|cause| Error::io("find the path", &cause))?;
        let (root, key) = path::root_and_key(&home);
        check_key(&key)?;
        let (fsync, locks) =
            (!options.skip_fsync, Locks::new(options.timeout.unwrap_or(Duration::MAX)));
        Ok((LocalStore { root: root.into(), home: home.into(), fsync, locks: locks.into() }, key))
    }

    fn path(&self, key: &str) -> Result<PathBuf> {
        check_key(key)?;
        if cfg!(windows) && key.contains(['\\', ':']) {
            return Err(Error::invalid("a name cannot hold `\\` or `:` on Windows"));
        }
        Ok(if key.is_empty() { self.root.to_path_buf() } else { self.root.join(key) })
    }

    fn open_file(&self, key: &str) -> Result<Option<OpenFile>> {
        let path = self.path(key)?;
        if staged::is_temporary(split(key).1) {
            return Ok(None);
        }
        if let Some(file) = OpenFile::open(path, &self.locks.mounts)? {
            return Ok(Some(file));
        }
        let path = self.path(key)?;
        match self.locks.pause_renames(folder::parent(&path))? {
            Some(_paused) => OpenFile::open(path, &self.locks.mounts),
            None => Ok(None),
        }
    }

    fn target(&self, key: &str, beneath: Option<&str>) -> Result<Target> {
        let beneath = beneath.map(|folder| self.path(folder)).transpose()?;
        Ok(Target { path: self.path(key)?, beneath, fsync: self.fsync, locks: self.locks.clone() })
    }

    /// Puts a file in place for good.
    fn publish(&self, key: &str, mut file: StagedFile, condition: &Condition) -> Result<()> {
        file.commit(condition)?;
        self.sync_folder(split(key).0)
    }

    /// Runs an operation on `key` where it may block.
    async fn run<T: Send + 'static>(
        &self,
        key: &str,
        operation: impl FnOnce(&LocalStore, &str) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (store, owned_key) = (self.clone(), key.to_owned());
        let outcome = blocking(move || operation(&store, &owned_key)).await;
        outcome.map_err(|error| error.at(self.describe(key)))
    }
}

impl Store for LocalStore {
    fn get<'a>(&'a self, key: &'a str, request: Get) -> BoxFuture<'a, Option<Object>> {
        Box::pin(self.run(key, move |store, key| match store.open_file(key)? {
            Some(file) => file.into_object(&request).map(Some),
            None => request.absent(),
        }))
    }

    fn put<'a>(&'a self, key: &'a str, request: Put) -> BoxFuture<'a, ()> {
        Box::pin(self.run(key, move |store, key| store.write(key, None, &request)))
    }

    fn upload<'a>(&'a self, key: &'a str, mut request: Upload<'a>) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            let mut file =
                self.run(key, |store, key| StagedFile::create(store.target(key, None)?)).await?;
            loop {
                let (mut pieces, mut len) = (Vec::<Bytes>::new(), 0);
                while len < BATCH_BYTES
                    && let Some(piece) = request.body.try_next().await?
                {
                    len += piece.len() as u64;
                    pieces.push(piece);
                }
                file = self.run(key, move |_, _| file.append_all(&pieces).map(|()| file)).await?;
                if len < BATCH_BYTES {
                    break;
                }
            }
            self.run(key, |store, key| store.publish(key, file, &Condition::Always)).await
        })
    }

    fn delete<'a>(&'a self, key: &'a str) -> BoxFuture<'a, ()> {
        Box::pin(self.run(key, LocalStore::remove))
    }

    fn list<'a>(&'a self, folder: &'a str, request: List) -> BoxStream<'a, Entry> {
        let walk = self.path(folder).map(|path| Walk::new(path, folder, request));
        let pages = stream::try_unfold(Some(walk), move |walk| async move {
            let Some(mut walk) = walk.transpose()? else { return Ok(None) };
            let page = self.run(folder, move |_, _| {
                let page = walk.next_page(PAGE)?;
                let rest = (page.len() == PAGE).then_some(Ok(walk));
                Ok(Some((stream::iter(page.into_iter().map(Ok)), rest)))
            });
            page.await
        });
        Box::pin(pages.try_flatten())
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities { write: true, list: true, compare_and_swap: system::OPENS_FOLDERS }
    }

    fn describe(&self, key: &str) -> String {
        self.root.join(key).display().to_string()
    }

    fn as_direct(&self, _: Private) -> Option<&dyn Direct> {
        Some(self)
    }
}

impl Direct for LocalStore {
    fn open(&self, key: &str) -> Result<Option<Arc<dyn ReadAt>>> {
        Ok(self.open_file(key)?.map(|file| Arc::new(file) as _))
    }

    fn open_for_update(&self, key: &str) -> Result<Option<(Arc<dyn ReadAt>, Version)>> {
        let Some(file) = self.open_file(key)? else { return Ok(None) };
        let version = file.content_version()?;
        Ok(Some((Arc::new(file), version)))
    }

    fn stage(&self, key: &str, beneath: Option<&str>, content: &[u8]) -> Result<Box<dyn Staged>> {
        let target = self.target(key, beneath)?;
        if !self.fsync
            && let Some(file) = UnnamedFile::create(&target, content)?
        {
            return Ok(Box::new(file));
        }
        let mut file = StagedFile::create(target)?;
        file.append(content)?;
        Ok(Box::new(file))
    }

    fn stage_empty(&self, key: &str, beneath: Option<&str>) -> Result<Box<dyn StagedWriter>> {
        Ok(Box::new(StagedFile::create(self.target(key, beneath)?)?))
    }

    fn write(&self, key: &str, beneath: Option<&str>, request: &Put) -> Result<()> {
        let mut file = StagedFile::create(self.target(key, beneath)?)?;
        file.append(&request.content)?;
        self.publish(key, file, &request.condition)
    }

    fn remove(&self, key: &str) -> Result<()> {
        let path = self.path(key)?;
        match folder::remove(&path, &self.home, &self.locks)? {
            Some(changed) if self.fsync => folder::sync(changed),
            _ => Ok(()),
        }
    }

    fn claim(&self, key: &str) -> Option<Claim> {
        Some(Box::new(self.locks.claim(self.path(key).ok()?)?))
    }

    fn sync_folder(&self, folder: &str) -> Result<()> {
        if self.fsync { folder::sync(&self.path(folder)?) } else { Ok(()) }
    }

    fn syncs(&self) -> bool {
        self.fsync
    }
}
