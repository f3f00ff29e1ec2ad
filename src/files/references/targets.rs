//! Decides which targets a set may reach, and with which options.

use std::sync::Arc;

use hashlink::LruCache;
use parking_lot::Mutex;

use super::address::{Address, outside, segments};
use crate::chunks::Target;
use crate::engine::StoreClient;
use crate::error::{Error, ErrorKind, Result};
use crate::location::Location;
use crate::remedy;
use crate::store::{join, redact, split};

/// How many stores of targets stay open. Each signed URL is one.
const MAX_STORES: usize = 256;

pub(super) struct Targets {
    location: Location,
    /// The set's own store, and the folder in it that relative targets start from.
    client: Arc<StoreClient>,
    folder: String,
    /// The set's own origin, if it has a URL.
    origin: Option<String>,
    /// `None` allows any target.
    prefixes: Option<Vec<Address>>,
    stores: Mutex<LruCache<String, Arc<Target>>>,
}

impl Targets {
    /// Those of the set at `key`.
    pub fn new(location: &Location, client: &Arc<StoreClient>, key: &str) -> Result<Targets> {
        let prefix = |text: &str| {
            Address::parse(text).ok().flatten().ok_or_else(|| {
                let text = redact(text.as_ref());
                Error::invalid(format_args!(
                    "the option `targets` takes `any`, or URLs and absolute paths, not {text:?}"
                ))
            })
        };
        let allowed =
            || location.targets().split(',').map(str::trim).filter(|text| !text.is_empty());
        let prefixes = allowed().all(|text| text != "any").then(|| allowed().map(prefix).collect());
        let own = location.text().and_then(|text| Address::parse(text).ok().flatten());
        Ok(Targets {
            location: location.clone(),
            client: client.clone(),
            folder: split(key).0.to_owned(),
            origin: own.map(|own| own.origin),
            prefixes: prefixes.transpose()?,
            stores: Mutex::new(LruCache::new(MAX_STORES)),
        })
    }

    fn is_set_local(&self) -> bool {
        self.client.store.direct().is_some()
    }

    /// Whether the set or one of its targets may lie across a network.
    pub fn is_remote(&self) -> bool {
        let are_local = self.prefixes.as_ref().is_some_and(|all| all.iter().all(Address::is_local));
        !(self.is_set_local() && are_local)
    }

    pub async fn resolve(&self, target: &str) -> Result<Target> {
        let resolved = match Address::parse(target) {
            Ok(Some(address)) => self.absolute(&address).await,
            Ok(None) => self.relative(target),
            Err(error) => Err(error),
        };
        resolved.map_err(|error| {
            error.context(format_args!("the target {:?}", redact(target.as_ref())))
        })
    }

    fn relative(&self, path: &str) -> Result<Target> {
        let segments = segments(path)?;
        // On Windows a colon names a drive or a stream.
        if segments.is_empty() || (cfg!(windows) && path.contains(':')) {
            return Err(outside());
        }
        Ok(Target { client: self.client.clone(), key: join(&self.folder, &segments.join("/")) })
    }

    async fn absolute(&self, address: &Address) -> Result<Target> {
        self.check_allowed(address)?;
        // The targets of one origin share a store, and with it connections and credentials.
        let shared = if cfg!(windows) && address.is_local() { 1 } else { 0 };
        let (url, rest) = match &address.exact {
            Some(url) => (url.clone(), &[][..]),
            None if address.segments.len() <= shared => {
                return Err(Error::corrupt("it names no file"));
            }
            None => (address.prefix(shared) + ["", "/"][shared], &address.segments[shared..]),
        };
        let known = self.stores.lock().get(&url).cloned();
        let root = match known {
            Some(root) => root,
            None => {
                let is_own = self.origin.as_ref() == Some(&address.origin);
                let found = self.location.for_target(&url, is_own).resolve().await?;
                let root = Arc::new(Target { client: found.client, key: found.key });
                self.stores.lock().entry(url).or_insert(root).clone()
            }
        };
        Ok(Target { client: root.client.clone(), key: join(&root.key, &rest.join("/")) })
    }

    fn check_allowed(&self, address: &Address) -> Result<()> {
        let refusal = |problem| Error::new(ErrorKind::PermissionDenied, problem);
        if address.is_local() && !self.is_set_local() {
            return Err(refusal(
                "it is a local file, which only references on local disk may reach",
            ));
        }
        let Some(prefixes) = &self.prefixes else { return Ok(()) };
        if prefixes.iter().any(|prefix| address.lies_under(prefix)) {
            return Ok(());
        }
        // An archive has many folders, so a whole host or bucket is offered, but never a whole disk.
        let folders = address.segments.iter().take(address.segments.len().saturating_sub(1).max(1));
        let depth = folders.take_while(|name| address.is_local() && !name.contains(',')).count();
        let value = prefixes.iter().map(|prefix| prefix.prefix(prefix.segments.len()));
        let value: Vec<String> = value.chain([address.prefix(depth)]).collect();
        let option = remedy::option(&format!("targets={}", value.join(",")));
        let advice = format!("if you trust them, set {option}");
        Err(refusal("it lies outside what these references may reach").advise(advice))
    }
}
