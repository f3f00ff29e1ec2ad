//! Turns slabs and errors into HTTP replies, in bounded memory.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use hyperslab::{DataType, Error, ErrorKind, Result, Slab};
use serde_json::{Value, json};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// About what one value takes as a `serde_json::Value` and as text.
const JSON_ITEM: u64 = 64;

pub struct Failure(Error);

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure(error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        use ErrorKind::*;
        let kind = self.0.kind();
        let status = match kind {
            InvalidSelection | InvalidInput | TypeMismatch => StatusCode::BAD_REQUEST,
            PermissionDenied => StatusCode::FORBIDDEN,
            NotFound => StatusCode::NOT_FOUND,
            ReadOnly => StatusCode::METHOD_NOT_ALLOWED,
            AlreadyExists | Conflict => StatusCode::CONFLICT,
            TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Unsupported => StatusCode::NOT_IMPLEMENTED,
            Corrupt | MissingChunk => StatusCode::BAD_GATEWAY,
            Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        let body = json!({"kind": format!("{kind:?}"), "error": self.0.to_string()});
        (status, Json(body)).into_response()
    }
}

#[derive(Clone, Copy)]
pub enum Format {
    Json,
    Npy,
}

impl Format {
    pub fn named(name: Option<String>) -> Result<Format> {
        match name.as_deref() {
            None | Some("json") => Ok(Format::Json),
            Some("npy") => Ok(Format::Npy),
            Some(other) => Err(crate::invalid(format!("the format {other:?} is not json or npy"))),
        }
    }
}

/// The memory for replies, counted in KiB. Without it, slow clients would pile up finished slabs.
pub struct Replies {
    free: Arc<Semaphore>,
    total: u32,
    max_bytes: u64,
}

/// One reply's share of that memory.
pub struct Room {
    permit: OwnedSemaphorePermit,
    format: Format,
}

impl Replies {
    pub fn new(bytes: u64, max_bytes: u64) -> Replies {
        let total = (bytes >> 10).min(1 << 28) as u32;
        Replies { free: Arc::new(Semaphore::new(total as usize)), total, max_bytes }
    }

    /// Waits until there is room for values of this shape and for their encoding.
    pub async fn reserve(
        &self,
        shape: &[u64],
        item_size: Option<usize>,
        format: Format,
    ) -> Result<Room> {
        let held = item_size.map_or(JSON_ITEM, |size| size as u64);
        let encoded = match format {
            Format::Json => held.max(JSON_ITEM),
            Format::Npy => held,
        };
        let bytes = shape.iter().copied().fold(held + encoded, u64::saturating_mul);
        if bytes > self.max_bytes {
            let limit = self.max_bytes;
            let problem =
                format!("a reply of shape {shape:?} needs over {limit} bytes; select less");
            return Err(Error::new(ErrorKind::TooLarge, problem));
        }
        let wanted = bytes.div_ceil(1024).min(self.total.into()) as u32;
        let permit = self.free.clone().acquire_many_owned(wanted).await.map_err(internal)?;
        Ok(Room { permit, format })
    }
}

impl Room {
    /// Makes and encodes the values off the runtime's threads. JSON has `facts` beside them.
    pub async fn send(
        self,
        mut facts: Value,
        values: impl FnOnce() -> Result<Slab> + Send + 'static,
    ) -> Result<Response> {
        let encode = move || {
            let slab = values()?;
            let (media_type, content) = match self.format {
                Format::Npy => ("application/octet-stream", slab.to_npy()?),
                Format::Json => {
                    facts["shape"] = slab.shape().into();
                    facts["values"] = json_values(&slab)?;
                    ("application/json", facts.to_string().into_bytes())
                }
            };
            let body = Bytes::from_owner(Unsent { content, _permit: self.permit });
            Ok(([(CONTENT_TYPE, media_type)], Body::from(body)).into_response())
        };
        tokio::task::spawn_blocking(encode).await.map_err(internal)?
    }
}

/// Keeps its room until the last byte has been sent, or the client has gone.
struct Unsent {
    content: Vec<u8>,
    _permit: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        &self.content
    }
}

/// A flat list in C order. JSON has no NaN or infinity, so those are null.
fn json_values(slab: &Slab) -> Result<Value> {
    use DataType::*;
    Ok(match slab.data_type() {
        Bool => slab.as_slice::<bool>()?.into(),
        Int8 | Int16 | Int32 | Int64 => slab.cast(Int64)?.as_slice::<i64>()?.into(),
        UInt8 | UInt16 | UInt32 | UInt64 => slab.cast(UInt64)?.as_slice::<u64>()?.into(),
        Float16 | BFloat16 | Float32 | Float64 => slab.cast(Float64)?.as_slice::<f64>()?.into(),
        String | FixedString(_) => slab.strings()?.into(),
        other => return Err(crate::invalid(format!("JSON has no {other}; ask for format=npy"))),
    })
}

fn internal(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Io, cause)
}
