//! Carries a file's bytes from the code that makes them to the store that takes them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, future, stream};
use tokio::sync::mpsc;

use crate::catalog;
use crate::engine::StoreClient;
use crate::error::{Error, ErrorKind, Result};
use crate::files::Format;
use crate::location::{Location, ResolvedLocation};
use crate::remedy;
use crate::store::{Condition, Direct, StagedWriter, Upload, blocking, split};

pub(super) enum Sink {
    /// `None` ends the file. Without it, a closed channel means that the file was abandoned.
    Upload(mpsc::Sender<Option<Bytes>>),
    File(LocalFile),
}

impl Sink {
    /// Adds bytes at the end.
    pub(super) async fn send(&mut self, bytes: Bytes) -> Result<()> {
        match self {
            Sink::Upload(sender) => pass(sender, Some(bytes)).await,
            Sink::File(file) => {
                let start = file.reserve(bytes.len() as u64);
                file.change(bytes.len() as u64, move |file| file.write_at(start, &bytes)).await?;
            }
        }
        Ok(())
    }

    /// The folder of a local file. It exists once the file has got bytes.
    pub(super) fn folder(&self) -> Option<PathBuf> {
        let Sink::File(LocalFile { client, key, .. }) = self else { return None };
        Path::new(&client.describe(key)).parent().map(Path::to_owned)
    }
}

async fn pass(sender: &mpsc::Sender<Option<Bytes>>, bytes: Option<Bytes>) {
    if sender.send(bytes).await.is_err() {
        // The upload has failed, and is about to end the export with its own error.
        future::pending().await
    }
}

/// A file on local disk, which takes its bytes in any order. Dropping it removes it.
pub(super) struct LocalFile {
    client: Arc<StoreClient>,
    key: String,
    /// It is made on first use, when the producer's own checks have passed.
    staged: Option<Box<dyn StagedWriter>>,
    len: u64,
}

impl LocalFile {
    /// Makes room at the end, and says where it starts.
    pub(super) fn reserve(&mut self, len: u64) -> u64 {
        let end = self.len.saturating_add(len);
        std::mem::replace(&mut self.len, end)
    }

    /// Lets `write` write this many bytes, on a thread that may wait for the disk.
    pub(super) async fn change(
        &mut self,
        bytes: u64,
        write: impl FnOnce(&mut dyn StagedWriter) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        self.client.engine()?.counters().bytes_written.add(bytes);
        self.on_disk(move |_, _, staged| write(staged)).await
    }

    async fn commit(mut self) -> Result<()> {
        self.client.engine()?.counters().requests.add(1);
        let _outdated = self.client.outdate(&self.key)?;
        self.on_disk(|disk, key, staged| {
            staged.commit(&Condition::Always).and_then(|()| disk.sync_folder(split(key).0))
        })
        .await
    }

    async fn on_disk(
        &mut self,
        work: impl FnOnce(&dyn Direct, &str, &mut dyn StagedWriter) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let (store, key, staged) =
            (self.client.store.clone(), self.key.clone(), self.staged.take());
        let work = move || {
            let disk = store.direct().ok_or_else(Error::task_lost)?;
            let mut staged = staged.map_or_else(|| disk.stage_empty(&key, None), Ok)?;
            work(disk, &key, &mut *staged).map(|()| staged)
        };
        self.staged = Some(blocking(work).await?);
        Ok(())
    }
}

fn abandoned() -> Error {
    Error::new(ErrorKind::Io, "the file was not written to its end")
}

/// A place where a file may be written.
pub(super) struct Destination {
    pub format: Format,
    client: Arc<StoreClient>,
    key: String,
    overwrite: bool,
}

impl Destination {
    pub(super) async fn check(location: &Location, overwrite: bool) -> Result<Destination> {
        let ResolvedLocation { client, key } = location.resolve().await?;
        client.check_writable(&key)?;
        let refuse = |kind, problem| Err(Error::new(kind, problem).at(client.describe(&key)));
        let Some(format) = Format::from_name(&key).filter(|format| format.is_writable()) else {
            let problem =
                "the name of a file to write must end in .npy, .npz, .safetensors or .zip";
            return refuse(ErrorKind::InvalidInput, problem);
        };
        // A store of objects would keep both, and the one would hide the other.
        if catalog::holds_node(&client, &key).await? {
            return refuse(ErrorKind::AlreadyExists, "a Zarr store is there; delete it first");
        }
        let destination = Destination { format, client, key, overwrite };
        destination.check_absent().await.map(|()| destination)
    }

    async fn check_absent(&self) -> Result<()> {
        if !self.overwrite && self.client.exists(&self.key).await? {
            let problem =
                format!("a file exists there already; to replace it, {}", remedy::OVERWRITE_FILE);
            return Err(
                Error::new(ErrorKind::AlreadyExists, problem).at(self.client.describe(&self.key))
            );
        }
        Ok(())
    }

    /// Stores what `produce` sends to the sink, if it gives the sink back.
    pub(super) async fn store<F: Future<Output = Result<Sink>> + Send>(
        &self,
        produce: impl FnOnce(Sink) -> F,
        size_hint: u64,
    ) -> Result<()> {
        let outcome = match self.client.store.direct() {
            Some(_) => self.write_file(produce).await,
            None => self.upload(produce, size_hint).await,
        };
        outcome.map_err(|error| error.at(self.client.describe(&self.key)))
    }

    async fn write_file<F: Future<Output = Result<Sink>>>(
        &self,
        produce: impl FnOnce(Sink) -> F,
    ) -> Result<()> {
        let file =
            LocalFile { client: self.client.clone(), key: self.key.clone(), staged: None, len: 0 };
        let Sink::File(file) = produce(Sink::File(file)).await? else { return Err(abandoned()) };
        self.check_absent().await?;
        file.commit().await
    }

    async fn upload<F: Future<Output = Result<Sink>>>(
        &self,
        produce: impl FnOnce(Sink) -> F,
        size_hint: u64,
    ) -> Result<()> {
        let (sender, mut body) = mpsc::channel(1);
        let produced = produce(Sink::Upload(sender));
        let produce = async {
            let Sink::Upload(sender) = produced.await? else { return Err(abandoned()) };
            pass(&sender, None).await;
            Ok(())
        };
        let upload = async {
            // The store is left alone until the producer's own checks have passed.
            let first = body.recv().await.ok_or_else(abandoned)?;
            let rest = stream::unfold(body, |mut body| async move {
                match body.recv().await {
                    Some(Some(bytes)) => Some((Ok(bytes), body)),
                    // An upload has no condition, so this second look is as close as one gets.
                    Some(None) => self.check_absent().await.err().map(|error| (Err(error), body)),
                    None => Some((Err(abandoned()), body)),
                }
            });
            let mut request = Upload::new(stream::iter(first.map(Ok)).chain(rest.fuse()));
            request.size_hint = Some(size_hint);
            self.client.upload(&self.key, request).await
        };
        let (mut produce, mut upload) = (Box::pin(produce), Box::pin(upload));
        tokio::select! {
            biased;
            produced = &mut produce => {
                drop(produce);
                // After a failure too, so that the store can clear away what it has received.
                let uploaded = upload.await;
                produced.and(uploaded)
            }
            uploaded = &mut upload => uploaded.and(Err(abandoned())),
        }
    }
}
