//! Carries a file's bytes from the code that makes them to the store that takes them.

use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, future, stream};
use tokio::sync::mpsc;

use crate::catalog;
use crate::engine::StoreClient;
use crate::error::{Error, ErrorKind, Result};
use crate::files::Format;
use crate::location::{Location, ResolvedLocation};
use crate::store::Upload;

/// `None` ends the file. Without it, a closed channel means that the file was abandoned.
type BodyReceiver = mpsc::Receiver<Option<Bytes>>;

pub(super) struct Sink(mpsc::Sender<Option<Bytes>>);

impl Sink {
    pub(super) fn new() -> (Sink, BodyReceiver) {
        let (sender, body) = mpsc::channel(1);
        (Sink(sender), body)
    }

    pub(super) async fn send(&mut self, bytes: Bytes) {
        self.pass(Some(bytes)).await;
    }

    pub(super) async fn close(self) {
        self.pass(None).await;
    }

    async fn pass(&self, bytes: Option<Bytes>) {
        if self.0.send(bytes).await.is_err() {
            // The upload has failed, and is about to end the export with its own error.
            future::pending().await
        }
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
            let problem = "a file exists there already; to replace it, set `overwrite` on a \
                           `Bundle` or a copy (`--overwrite`)";
            return Err(
                Error::new(ErrorKind::AlreadyExists, problem).at(self.client.describe(&self.key))
            );
        }
        Ok(())
    }

    /// Stores the `body` that `produce` sends, unless it fails.
    pub(super) async fn upload(
        &self,
        produce: impl Future<Output = Result<()>> + Send,
        mut body: BodyReceiver,
        size_hint: u64,
    ) -> Result<()> {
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
        let outcome = tokio::select! {
            biased;
            produced = &mut produce => {
                drop(produce);
                // After a failure too, so that the store can clear away what it has received.
                let uploaded = upload.await;
                produced.and(uploaded)
            }
            uploaded = &mut upload => uploaded.and(Err(abandoned())),
        };
        outcome.map_err(|error| error.at(self.client.describe(&self.key)))
    }
}
