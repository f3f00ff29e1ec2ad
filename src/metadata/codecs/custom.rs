//! The codecs that a caller brings, and the process's registry of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;
use serde_json::{Value, json};

use super::settings::{Codec, CodecKind, NUMCODECS_PREFIX, Role};
use crate::dtype::{ByteOrder, DataType, Descr};
use crate::error::{Error, Result};
use crate::remedy::{RECOMPRESS, SUPPLY_CODEC};

/// A codec of your own, from bytes to bytes. See [`Codec::register`].
///
/// Its methods are called from many threads at once, one chunk each.
pub trait CustomCodec: Send + Sync + 'static {
    /// Restores the bytes that were encoded. Give up past [`CodecContext::max_decoded_len`], since
    /// a small damaged chunk may claim any size.
    ///
    /// # Errors
    ///
    /// [`Corrupt`](crate::ErrorKind::Corrupt) for bytes that cannot be decoded.
    fn decode(&self, encoded: &[u8], context: &CodecContext) -> Result<Vec<u8>>;

    /// Encodes a chunk, to at most 8 times its size and 1 MiB more.
    ///
    /// # Errors
    ///
    /// By default always, with [`Unsupported`](crate::ErrorKind::Unsupported).
    fn encode(&self, decoded: &[u8], context: &CodecContext) -> Result<Vec<u8>> {
        _ = (decoded, context);
        Err(read_only())
    }

    /// Accepts or refuses a [configuration](CodecContext::configuration) before any chunk is touched.
    ///
    /// # Errors
    ///
    /// By default never. [`Unsupported`](crate::ErrorKind::Unsupported) says that the codec is lacking.
    fn check(&self, configuration: &Value) -> Result<()> {
        _ = configuration;
        Ok(())
    }
}

/// What a [`CustomCodec`] is told about the chunks of an array.
#[derive(Clone, Debug)]
pub struct CodecContext {
    pub(crate) configuration: Value,
    pub(crate) max_decoded_len: usize,
    /// The type and the shape.
    pub(crate) items: Option<(Descr, Vec<u64>)>,
}

impl CodecContext {
    /// The codec's `id` and its settings in one object, as numcodecs spells them.
    pub fn configuration(&self) -> &Value {
        &self.configuration
    }

    /// The most bytes on the decoded side. They are exactly as many if there is a
    /// [`data_type`](Self::data_type).
    pub fn max_decoded_len(&self) -> usize {
        self.max_decoded_len
    }

    /// The type of the decoded items, unless they vary in length or an earlier codec has made plain
    /// bytes of them.
    pub fn data_type(&self) -> Option<&DataType> {
        self.items.as_ref().map(|(descr, _)| &descr.data_type)
    }

    /// The byte order of those items, unless they are records whose fields differ in it.
    pub fn byte_order(&self) -> Option<ByteOrder> {
        self.items.as_ref()?.0.byte_order()
    }

    /// The shape that those items fill in C order. It is reversed for a chunk in F order.
    pub fn shape(&self) -> Option<&[u64]> {
        self.items.as_ref().map(|(_, shape)| &shape[..])
    }
}

struct Registry {
    named: BTreeMap<String, Arc<dyn CustomCodec>>,
    fallback: Option<Arc<dyn CustomCodec>>,
}

static REGISTRY: RwLock<Registry> =
    RwLock::new(Registry { named: BTreeMap::new(), fallback: None });

impl Codec {
    /// Makes `codec` serve the arrays that name it, in the whole process, in place of any that was
    /// registered under that name before.
    ///
    /// The name is the `id` in Zarr v2. In v3 it is the `name`, without any prefix `numcodecs.`.
    /// To create an array with the codec, make a [`Codec::from_json`] with that `id`.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) for the name of a codec that is built in.
    ///
    /// # Example
    ///
    /// ```
    /// use hyperslab::{Codec, CodecContext, CustomCodec, Result};
    ///
    /// struct Invert;
    ///
    /// impl CustomCodec for Invert {
    ///     fn decode(&self, encoded: &[u8], _: &CodecContext) -> Result<Vec<u8>> {
    ///         Ok(encoded.iter().map(|byte| !byte).collect())
    ///     }
    ///
    ///     fn encode(&self, decoded: &[u8], context: &CodecContext) -> Result<Vec<u8>> {
    ///         self.decode(decoded, context)
    ///     }
    /// }
    ///
    /// Codec::register("example.invert", Invert)?;
    /// let filter = Codec::from_json(&serde_json::json!({"id": "example.invert"}))?;
    /// assert_eq!(filter.name(), "example.invert");
    /// # Ok::<(), hyperslab::Error>(())
    /// ```
    pub fn register(name: &str, codec: impl CustomCodec) -> Result<()> {
        let name = name.strip_prefix(NUMCODECS_PREFIX).unwrap_or(name);
        if !matches!(Codec::from_v2(&json!({"id": name})), Ok(Codec(CodecKind::Unknown { .. }))) {
            let problem = format_args!("the codec {name:?} is built in");
            return Err(Error::invalid(problem).advise("register yours under another name"));
        }
        // The one that it replaces is dropped outside the lock.
        let _replaced = REGISTRY.write().named.insert(name.to_owned(), Arc::new(codec));
        Ok(())
    }

    /// Makes `codec` serve every name that is neither built in nor [registered](Codec::register),
    /// such as to hand them to another library. Its [`check`](CustomCodec::check) says which it has.
    #[doc(hidden)]
    pub fn register_fallback(codec: impl CustomCodec) {
        let _replaced = REGISTRY.write().fallback.replace(Arc::new(codec));
    }

    /// The caller's codec that stands for this one, and the configuration to give it.
    pub(crate) fn registered(&self) -> Result<(Arc<dyn CustomCodec>, Value)> {
        let CodecKind::Unknown { id, configuration, role: Role::Bytes | Role::Serializer } =
            &self.0
        else {
            return Err(self.unsupported());
        };
        let name = id.strip_prefix(NUMCODECS_PREFIX).unwrap_or(id);
        let found = {
            let registry = REGISTRY.read();
            registry.named.get(name).or(registry.fallback.as_ref()).cloned()
        };
        let codec = found.ok_or_else(|| self.unsupported().advise(SUPPLY_CODEC))?;
        let mut configuration = configuration.clone();
        configuration["id"] = name.into();
        codec.check(&configuration).map_err(|error| error.context(self.unsupported()))?;
        Ok((codec, configuration))
    }

    /// The error for using a codec that is unknown.
    pub(crate) fn unsupported(&self) -> Error {
        Error::unsupported(format_args!("the codec {:?} is not supported", self.name()))
    }
}

pub(crate) fn read_only() -> Error {
    Error::unsupported("it can be read but not written")
        .advise(format_args!("write to a copy, made by {RECOMPRESS}"))
}
