//! What writes need from an object service, and the put.

use std::sync::Arc;

use object_store::{ObjectStore, PutMode, PutOptions};

use super::encoding::{decode_version, note_attributes, object_path};
use crate::error::{Error, ErrorKind, Result};
use crate::remedy;
use crate::store::messages::{Condition, Put, changed};

/// A service that `object_store` writes to.
pub(super) trait Service: Sync {
    /// Whether objects are sure to keep user metadata.
    const KEEPS_NOTES: bool;

    fn client(&self, attempts: Attempts) -> Arc<dyn ObjectStore>;

    /// Learns from a failure, and says whether the request should be made again.
    fn adapt(&self, _error: &object_store::Error) -> bool {
        false
    }

    fn explain(&self, error: &object_store::Error) -> Fault;
}

/// How often a request is tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Attempts {
    /// The engine repeats it.
    One,
    /// It is a step in a stream, which the engine cannot replay.
    Many,
}

/// A failure, sorted by what an operation may make of it.
pub(super) enum Fault {
    /// The key names no object.
    Absent(Error),
    /// A range past the object's end would fail like this.
    MaybeRange(Error),
    Other(Error),
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Error {
        let (Fault::Absent(error) | Fault::MaybeRange(error) | Fault::Other(error)) = fault;
        error
    }
}

pub(super) async fn call<T, F: Future<Output = object_store::Result<T>>>(
    service: &impl Service,
    attempts: Attempts,
    request: impl Fn(Arc<dyn ObjectStore>) -> F,
) -> Result<T, Fault> {
    let outcome = match request(service.client(attempts)).await {
        Err(error) if service.adapt(&error) => request(service.client(attempts)).await,
        outcome => outcome,
    };
    outcome.map_err(|error| service.explain(&error))
}

pub(super) async fn put(service: &impl Service, key: &str, request: Put) -> Result<()> {
    let mode = match &request.condition {
        Condition::Always => PutMode::Overwrite,
        Condition::Absent => PutMode::Create,
        Condition::At(version) => PutMode::Update(decode_version(version)?),
    };
    let attributes = request.note.map(note_attributes).transpose()?.unwrap_or_default();
    let options = PutOptions { mode, attributes, ..PutOptions::default() };
    let (path, content, options) = (&object_path(key)?, &request.content, &options);
    let put = |client: Arc<dyn ObjectStore>| async move {
        client.put_opts(path, content.clone().into(), options.clone()).await
    };
    match (call(service, Attempts::One, put).await, request.condition) {
        (Ok(_), _) => Ok(()),
        (Err(Fault::Absent(_)), Condition::At(_)) => Err(changed()),
        (Err(Fault::Other(error)), Condition::Absent | Condition::At(_))
            if error.kind() == ErrorKind::Unsupported =>
        {
            Err(error
                .advise("the service takes no conditional writes")
                .advise(remedy::single_writer()))
        }
        (Err(fault), _) => Err(fault.into()),
    }
}

/// The outcome of a delete, for which an absent object is no error.
pub(super) fn deleted<T>(outcome: Result<T, Fault>) -> Result<()> {
    match outcome {
        Ok(_) | Err(Fault::Absent(_)) => Ok(()),
        Err(fault) => Err(fault.into()),
    }
}
