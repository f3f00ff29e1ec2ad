//! What the handles of arrays and of groups have in common.

use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};
use tracing::{Instrument, debug_span};

use crate::catalog::{Catalog, MetadataOrigin, NodeMetadata};
use crate::chunks::ArraySnapshot;
use crate::engine::on_own_task;
use crate::error::{Error, Result};
use crate::location::Location;
use crate::metadata::{Attributes, NodeKind};
use crate::store::relative;

/// What all handles that came from one location share.
pub(super) struct Tree {
    pub catalog: Catalog,
    /// The handles that a refresh must reach.
    live: Mutex<Vec<Weak<NodeState>>>,
}

impl Tree {
    pub fn new(catalog: Catalog) -> Arc<Tree> {
        Arc::new(Tree { catalog, live: Mutex::default() })
    }

    /// The state of a new handle.
    pub fn adopt(self: &Arc<Self>, path: String, known: NodeMetadata) -> Arc<NodeState> {
        let (tree, kind, update_lock) = (self.clone(), known.kind(), Default::default());
        let state = Arc::new(NodeState { tree, kind, path, known: known.into(), update_lock });
        let mut live = self.live.lock();
        if live.len() == live.capacity() {
            live.retain(|state| state.strong_count() > 0);
            let alive = live.len();
            live.reserve(alive);
        }
        live.push(Arc::downgrade(&state));
        state
    }

    /// The handles that are alive, of a node and all beneath it.
    pub fn alive(&self, top: &str) -> Vec<Arc<NodeState>> {
        let is_covered = |path: &str| path == top || relative(top, path).is_some();
        let live = self.live.lock();
        live.iter().filter_map(Weak::upgrade).filter(|state| is_covered(&state.path)).collect()
    }
}

/// What a handle shares with its clones.
pub(super) struct NodeState {
    pub tree: Arc<Tree>,
    pub kind: NodeKind,
    /// The path from the node that was opened by its location.
    pub path: String,
    /// Always of that kind.
    pub known: RwLock<NodeMetadata>,
    /// Held from reading metadata until the handle has taken it in, so that older never replaces
    /// newer. It also spares clones from racing each other in the store.
    pub update_lock: tokio::sync::Mutex<()>,
}

impl NodeState {
    pub async fn open(location: Location, likely: Option<NodeKind>) -> Result<Arc<NodeState>> {
        let span = debug_span!("open", %location);
        let open = async move {
            let (catalog, path, node) = Catalog::open(&location, likely).await?;
            Ok(Tree::new(catalog).adopt(path, node))
        };
        on_own_task(open.instrument(span)).await
    }

    pub fn catalog(&self) -> &Catalog {
        &self.tree.catalog
    }

    pub fn url(&self) -> String {
        self.catalog().url(&self.path)
    }

    pub fn check_writable(&self) -> Result<()> {
        self.catalog().client.check_writable(&self.catalog().key(&self.path))
    }

    pub fn of_kind(self: Arc<Self>, wanted: NodeKind) -> Result<Arc<NodeState>> {
        self.check_kind(self.kind, wanted).map(|()| self)
    }

    fn check_kind(&self, found: NodeKind, wanted: NodeKind) -> Result<()> {
        if found == wanted {
            return Ok(());
        }
        let (found, wanted) = (found.with_article(), wanted.with_article());
        Err(Error::mismatch(format_args!("this is {found}, not {wanted}")).at(self.url()))
    }

    fn take_in(&self, fresh: NodeMetadata) -> Result<()> {
        self.check_kind(fresh.kind(), self.kind)?;
        let mut known = self.known.write();
        forget_if_reshaped(&known, fresh.array.as_deref());
        *known = fresh;
        Ok(())
    }

    /// Takes in an array whose shape was just read or written.
    pub fn take_array(&self, array: Arc<ArraySnapshot>) {
        let mut known = self.known.write();
        forget_if_reshaped(&known, Some(&array));
        (known.array, known.origin) = (Some(array), MetadataOrigin::Store);
    }

    /// Reads the node's own metadata again.
    pub async fn reload(&self) -> Result<()> {
        let _guard = self.update_lock.lock().await;
        self.take_in(self.catalog().fetch(&self.path, self.kind).await?)
    }

    /// Takes in the node's entry in consolidated metadata, or else reloads it.
    pub async fn reload_listed(&self) -> Result<()> {
        let guard = self.update_lock.lock().await;
        match self.catalog().listed(&self.path).transpose()? {
            // An entry lags behind a change that this very handle is still publishing.
            Some(listed) if !self.would_shrink(&listed) => self.take_in(listed),
            _ => {
                drop(guard);
                self.reload().await
            }
        }
    }

    fn would_shrink(&self, fresh: &NodeMetadata) -> bool {
        let known = self.known.read();
        let (Some(new), Some(old)) = (&fresh.array, &known.array) else { return false };
        new.metadata.shape.iter().zip(&old.metadata.shape).any(|(new, old)| new < old)
    }

    /// Changes the stored attributes, and publishes the node.
    pub async fn edit_attributes(&self, edit: impl Fn(&mut Attributes)) -> Result<()> {
        let edit = move |all: &mut Attributes| {
            edit(all);
            Ok(())
        };
        {
            let _guard = self.update_lock.lock().await;
            let edited = self.catalog().edit_attributes(&self.path, self.kind, edit).await?;
            self.known.write().attributes = edited;
        }
        self.publish().await
    }

    pub async fn publish(&self) -> Result<()> {
        self.catalog().publish(&[(&self.path, Some(self.kind))]).await
    }
}

/// Chunks that were cached at one shape are not served at another, but the shape may come back.
fn forget_if_reshaped(known: &NodeMetadata, fresh: Option<&ArraySnapshot>) {
    if let (Some(old), Some(new)) = (&known.array, fresh)
        && old.metadata.shape != new.metadata.shape
        && let Some(cache) = new.client.engine().ok().and_then(|engine| engine.cache())
    {
        cache.forget_beneath(&new.url());
    }
}

/// The methods that both handles offer. `$kept` names the attributes that a replacement keeps in Zarr v2.
macro_rules! node_methods {
    ($kept:expr) => {
        /// The path from the group that was opened by its location, such as `surface/t2m`. It is
        /// empty for a node that was opened by its own location.
        pub fn path(&self) -> &str {
            &self.0.path
        }

        /// The version of the Zarr format, or `None` in a single file such as an npy.
        pub fn zarr_format(&self) -> Option<crate::ZarrFormat> {
            self.0.catalog().zarr_format()
        }

        /// The attributes, as they were last read or written through this handle or a clone.
        ///
        /// They are all that are stored. In Zarr v2 that includes `_ARRAY_DIMENSIONS`; for those
        /// names, rely on [`Array::dimension_names`](crate::Array::dimension_names) instead.
        pub fn attributes(&self) -> Attributes {
            self.0.known.read().attributes.clone()
        }

        /// Sets these attributes and keeps the others, also those that other writers set meanwhile.
        ///
        /// # Errors
        ///
        /// [`NotFound`](crate::ErrorKind::NotFound) if the node is gone.
        pub async fn update_attributes(&self, changes: impl Into<Attributes>) -> Result<()> {
            let changes = changes.into();
            self.edit_attributes(move |all| all.merge(&changes)).await
        }

        /// Removes these attributes, where they exist, and keeps the others.
        ///
        /// # Errors
        ///
        /// As for [`update_attributes`](Self::update_attributes).
        pub async fn remove_attributes(
            &self,
            names: impl IntoIterator<Item = impl AsRef<str>>,
        ) -> Result<()> {
            let names: Vec<String> = names.into_iter().map(|name| name.as_ref().into()).collect();
            self.edit_attributes(move |all| names.iter().for_each(|name| _ = all.remove(name)))
                .await
        }

        /// Replaces all attributes. An array keeps its dimension names, unless these give others.
        ///
        /// # Errors
        ///
        /// As for [`update_attributes`](Self::update_attributes).
        pub async fn replace_attributes(&self, attributes: impl Into<Attributes>) -> Result<()> {
            let (attributes, kept): (Attributes, &'static [&str]) = (attributes.into(), $kept);
            let kept = if self.zarr_format() == Some(crate::ZarrFormat::V3) { &[] } else { kept };
            let replace = move |all: &mut Attributes| {
                *all = kept.iter().filter_map(|&name| Some((name, all.remove(name)?))).collect();
                all.merge(&attributes);
            };
            self.edit_attributes(replace).await
        }

        async fn edit_attributes(
            &self,
            edit: impl Fn(&mut Attributes) + Send + Sync + 'static,
        ) -> Result<()> {
            let this = self.clone();
            on_own_task(async move { this.0.edit_attributes(edit).await }).await
        }
    };
}

pub(super) use node_methods;
