//! What the handles of arrays and of groups have in common.

use std::sync::Arc;

use parking_lot::RwLock;
use tokio::sync::Mutex;

use super::tree::Tree;
use crate::catalog::{self, Documents};
use crate::engine::StoreClient;
use crate::error::{Error, Result};
use crate::metadata::{Attributes, NodeKind};
use crate::store::join;

pub(super) struct NodeState {
    pub tree: Arc<Tree>,
    pub kind: NodeKind,
    /// The path from the node that was opened by its location.
    pub path: String,
    pub folder: String,
    pub attributes: RwLock<Attributes>,
    /// Held from reading a document until the handle has taken it in, so that an older one never
    /// replaces a newer. It also spares clones from racing each other in the store.
    pub update_lock: Mutex<()>,
}

impl NodeState {
    pub fn new(tree: &Arc<Tree>, kind: NodeKind, path: &str, documents: &Documents) -> NodeState {
        NodeState {
            tree: tree.clone(),
            kind,
            path: path.to_owned(),
            folder: join(&tree.folder, path),
            attributes: RwLock::new(attributes_in(documents)),
            update_lock: Mutex::new(()),
        }
    }

    pub fn client(&self) -> &Arc<StoreClient> {
        &self.tree.client
    }

    pub fn url(&self) -> String {
        self.client().describe(&self.folder)
    }

    /// The node's own documents, read now.
    pub async fn fetch(&self) -> Result<Documents> {
        let documents = Documents::fetch(self.client(), &self.folder, Some(self.kind)).await?;
        self.check_kind(&documents)?;
        Ok(documents)
    }

    pub fn check_kind(&self, documents: &Documents) -> Result<()> {
        match documents.kind() {
            None => Err(catalog::absent(self.client(), &self.folder)),
            Some(kind) if kind != self.kind => Err(self.wrong_kind(kind, self.kind)),
            Some(_) => Ok(()),
        }
    }

    pub fn wrong_kind(&self, found: NodeKind, wanted: NodeKind) -> Error {
        Error::mismatch(format_args!("this is {}, not {}", catalog::a(found), catalog::a(wanted)))
            .at(self.url())
    }

    pub fn take_attributes(&self, documents: &Documents) {
        *self.attributes.write() = attributes_in(documents);
    }

    /// Changes the stored attributes, and publishes the node.
    pub async fn edit_attributes(&self, edit: impl Fn(&mut Attributes)) -> Result<()> {
        {
            let _turn = self.update_lock.lock().await;
            let edited =
                catalog::edit_attributes(self.client(), &self.folder, self.kind, edit).await?;
            self.tree
                .remember(&self.path, |listed| listed.attributes = Some(edited.clone().into()));
            *self.attributes.write() = edited;
        }
        self.republish().await
    }

    pub async fn republish(&self) -> Result<()> {
        catalog::republish(self.client(), &self.folder, Some(self.kind)).await
    }
}

fn attributes_in(documents: &Documents) -> Attributes {
    documents.attributes.clone().map(Attributes::from).unwrap_or_default()
}

/// The methods that both handles offer. `$kept` names the attributes that a replacement keeps.
macro_rules! node_methods {
    ($kept:expr) => {
        /// The path from the group that was opened by its location, such as `surface/t2m`. It is
        /// empty for a node that was opened by its own location.
        pub fn path(&self) -> &str {
            &self.state().path
        }

        /// The attributes, as they were last read or written through this handle or a clone.
        ///
        /// They are all that are stored. In Zarr v2 that includes `_ARRAY_DIMENSIONS`; for those
        /// names, rely on [`Array::dimension_names`](crate::Array::dimension_names) instead.
        pub fn attributes(&self) -> Attributes {
            self.state().attributes.read().clone()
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
            let replace = move |all: &mut Attributes| {
                *all = kept.iter().filter_map(|&name| Some((name, all.remove(name)?))).collect();
                all.merge(&attributes);
            };
            self.edit_attributes(replace).await
        }

        async fn edit_attributes(
            &self,
            edit: impl Fn(&mut Attributes) + Send + 'static,
        ) -> Result<()> {
            let this = self.clone();
            on_own_task(async move { this.state().edit_attributes(edit).await }).await
        }
    };
}

pub(super) use node_methods;
