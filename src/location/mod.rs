//! A path or URL with its options, resolved to a store and a key.

mod mapped;
mod options;

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;

pub(crate) use self::mapped::MappedPath;
use crate::engine::{Engine, StoreClient};
use crate::error::Result;
use crate::metadata::DOCUMENTS;
use crate::store::{self, MemoryStore, Put, Store, Token, TokenSource};

/// Where an array, a group or a single file is, and how to reach it.
///
/// Functions that open or create take anything that converts to one: a path, or a `file://`, `s3://`,
/// `gs://`, `az://` or `http(s)://` URL. A key in a bucket is literal, and the other URLs are
/// percent-encoded. A bad URL or an unknown option is an error when the location is used.
///
/// ```
/// use hyperslab::Location;
///
/// let public = Location::new("s3://bucket/era5.zarr").with_option("anonymous", true);
/// let private = Location::new("https://example.org/era5.zarr").with_option("header.X-Key", "…");
/// ```
#[derive(Clone)]
#[must_use]
pub struct Location {
    source: Source,
    options: Vec<(String, String)>,
    tokens: Option<TokenSource>,
    engine: Option<Engine>,
    /// Tells apart stores and token sources of the caller's, which cannot be compared.
    identity: u64,
}

#[derive(Clone)]
enum Source {
    Text(OsString),
    Store(Arc<dyn Store>, String),
    Bytes(Bytes),
    Mapped(MappedPath),
}

/// A resolved location.
pub(crate) struct ResolvedLocation {
    pub client: Arc<StoreClient>,
    pub key: String,
}

fn new_identity() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}

impl Location {
    /// A path or a URL.
    pub fn new(source: impl AsRef<OsStr>) -> Location {
        Location { identity: 0, ..Location::of(Source::Text(source.as_ref().to_owned())) }
    }

    /// A path in a [`Store`] of your own, which may be in an `Arc`. The empty path is its root.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> hyperslab::Result<()> {
    /// use hyperslab::{Group, Location, store::MemoryStore};
    ///
    /// let store = MemoryStore::new();
    /// Group::create(Location::in_store(store.clone(), "scratch")).await?;
    /// assert!(Group::open(Location::in_store(store, "scratch")).await.is_ok());
    /// # Ok(()) }
    /// ```
    pub fn in_store(store: impl Store, path: impl Into<String>) -> Location {
        Location::of(Source::Store(Arc::new(store), path.into()))
    }

    /// The content of an npy, npz, safetensors, IDX or zip file.
    pub fn from_bytes(content: impl Into<Bytes>) -> Location {
        Location::of(Source::Bytes(content.into()))
    }

    /// A local npy or safetensors file, which is mapped into memory when it is opened.
    ///
    /// A read of one contiguous, aligned, little-endian run then copies nothing: its slab points into
    /// the map, and keeps the map alive.
    ///
    /// # Safety
    ///
    /// Nothing may change or shorten the file while a handle or a slab from this location exists.
    /// Replacing it by a rename is safe.
    #[allow(unsafe_code)]
    pub unsafe fn mapped(path: impl Into<PathBuf>) -> Location {
        // SAFETY: the caller has promised the same.
        Location::of(Source::Mapped(unsafe { MappedPath::new(path.into()) }))
    }

    pub(crate) fn mapped_path(&self) -> Option<&MappedPath> {
        if let Source::Mapped(path) = &self.source { Some(path) } else { None }
    }

    fn of(source: Source) -> Location {
        Location {
            source,
            options: Vec::new(),
            tokens: None,
            engine: None,
            identity: new_identity(),
        }
    }

    /// Sets an option. The last value given for a name counts.
    ///
    #[doc = include_str!("../../docs/options.md")]
    pub fn with_option(mut self, name: impl Into<String>, value: impl ToString) -> Location {
        self.options.push((name.into(), value.to_string()));
        self
    }

    /// Uses this engine in place of the process's shared one.
    pub fn with_engine(self, engine: Engine) -> Location {
        Location { engine: Some(engine), ..self }
    }

    /// Sends a bearer token to an HTTP host, GCS or Azure. `fetch` is called for the first request,
    /// and again when a token has expired or is refused.
    ///
    /// ```
    /// use std::time::Duration;
    /// use hyperslab::{Location, store::Token};
    ///
    /// let place = Location::new("https://example.org/era5.zarr")
    ///     .with_tokens(|| async { Ok(Token::new("…").expires_in(Duration::from_secs(900))) });
    /// ```
    pub fn with_tokens<F>(self, fetch: impl Fn() -> F + Send + Sync + 'static) -> Location
    where
        F: Future<Output = Result<Token>> + Send + 'static,
    {
        Location {
            tokens: Some(Arc::new(move || Box::pin(fetch()))),
            identity: new_identity(),
            ..self
        }
    }

    /// The value of the option `targets`.
    pub(crate) fn targets(&self) -> &str {
        self.option(options::TARGETS)
    }

    fn option(&self, name: &str) -> &str {
        self.options.iter().rfind(|(own, _)| own == name).map_or("", |(_, value)| value)
    }

    /// The location of a target of the references here. Only one of the same origin gets their
    /// headers, keys and tokens.
    pub(crate) fn for_target(&self, url: &str, is_same_origin: bool) -> Location {
        let is_passed_on = |name: &str| match is_same_origin {
            true => !options::is_about_location(name),
            false => ["hedge", "retry_seconds", "timeout_seconds"].contains(&name),
        };
        let passed_on = self.options.iter().filter(|(name, _)| is_passed_on(name)).cloned();
        let own = self.options.iter().filter_map(|(name, value)| {
            Some((name.strip_prefix(options::FOR_TARGETS)?.to_owned(), value.clone()))
        });
        Location {
            options: passed_on.chain(own).collect(),
            tokens: self.tokens.clone().filter(|_| is_same_origin),
            engine: self.engine.clone(),
            identity: self.identity,
            ..Location::new(url)
        }
    }

    /// Its path or URL, unless it is in a store of the caller's or in memory.
    pub(crate) fn text(&self) -> Option<&str> {
        if let Source::Text(text) = &self.source { text.to_str() } else { None }
    }

    /// Finds the store and the key. It makes no request.
    pub(crate) async fn resolve(&self) -> Result<ResolvedLocation> {
        self.find().await.map_err(|error| error.at(self))
    }

    async fn find(&self) -> Result<ResolvedLocation> {
        let (mut policy, mut for_store) = options::parse(&self.options)?;
        for_store.tokens = self.tokens.clone();
        let mut origin = DefaultHasher::new();
        (self.identity, &self.options).hash(&mut origin);
        let (store, key) = match &self.source {
            Source::Text(text) => {
                // A password or a query may change what the same URL serves.
                Some(text).filter(|text| **text != *store::redact(text)).hash(&mut origin);
                store::resolve(text, &for_store)?
            }
            Source::Store(store, path) => {
                let path = path.trim_matches('/');
                if !path.is_empty() {
                    store::check_key(path)?;
                }
                (store.clone(), path.to_owned())
            }
            Source::Bytes(content) => {
                let (store, key) = (Arc::new(MemoryStore::new()), self.to_string());
                store.put(&key, Put::new(content.clone())).await?;
                policy.read_only = true;
                (store as Arc<dyn Store>, key)
            }
            Source::Mapped(path) => {
                policy.read_only = true;
                store::resolve(path.as_ref().as_os_str(), &for_store)?
            }
        };
        let node = self.option(options::NODE).trim_matches('/');
        store::check_key(node)?;
        let key = store::join(&key, node);
        let (folder, name) = store::split(&key);
        let key = if DOCUMENTS.contains(&name) { folder.to_owned() } else { key };
        let client = StoreClient::new(store, policy, self.engine.clone(), origin.finish());
        Ok(ResolvedLocation { client: Arc::new(client), key })
    }
}

/// Shows the path or URL, without any password or query.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.source {
            Source::Text(text) => f.write_str(&store::redact(text)),
            Source::Store(store, path) => f.write_str(&store.describe(path)),
            Source::Bytes(content) => write!(f, "{} bytes in memory", content.len()),
            Source::Mapped(path) => path.fmt(f),
        }
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let options: Vec<&String> = self.options.iter().map(|(name, _)| name).collect();
        f.debug_struct("Location")
            .field("source", &self.to_string())
            .field("options", &options)
            .finish()
    }
}

macro_rules! from_text {
    ($($type:ty),*) => {$(
        impl From<$type> for Location {
            fn from(source: $type) -> Location {
                Location::new(source)
            }
        }
    )*};
}

from_text!(&str, String, &String, &Path, PathBuf, &PathBuf);

impl From<&Location> for Location {
    fn from(location: &Location) -> Location {
        location.clone()
    }
}
