//! The arguments that name a store and a node in it.

use std::ffi::{OsStr, OsString};

use anyhow::{Result, bail};
use clap::{Args, ValueHint};
use hyperslab::{Array, Error, ErrorKind, Location, Node};

use crate::parent::Parent;
use crate::suggest;

/// A store option's name and value.
pub type Setting = (String, String);

pub fn setting(text: &str) -> Result<Setting, &'static str> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    Ok((key.into(), value.into()))
}

/// The options that a location is opened with. The last one of a name counts.
#[derive(Args, Clone)]
pub struct Options {
    /// Set a store option, such as anonymous=true
    ///
    /// Give it once for each option. The usual ones are anonymous and endpoint for a cloud, region
    /// and profile for S3, account_name and sas_token for Azure, header.NAME for HTTP, fsync for
    /// local disk, and consolidated and strict for any store.
    #[arg(short = 'o', long = "option", value_name = "KEY=VALUE", value_parser = setting)]
    #[arg(display_order = 100)]
    settings: Vec<Setting>,
}

impl Options {
    pub fn and(&self, more: impl IntoIterator<Item = Setting>) -> Options {
        Options { settings: self.settings.iter().cloned().chain(more).collect() }
    }

    /// The same options, but reading each node's own documents and not consolidated metadata.
    pub fn unconsolidated(&self) -> Options {
        self.and([("consolidated".into(), "false".into())])
    }

    pub fn locate(&self, source: &OsStr) -> Location {
        let with = |place: Location, (key, value): &Setting| place.with_option(key, value);
        self.settings.iter().fold(Location::new(source), with)
    }

    pub async fn open(&self, source: &OsStr) -> Result<Node> {
        self.explain(source, hyperslab::open(self.locate(source)).await).await
    }

    pub async fn open_array(&self, source: &OsStr) -> Result<Array> {
        self.explain(source, Array::open(self.locate(source)).await).await
    }

    /// If nothing was at `source`, adds the like names in the group above it to the error.
    pub async fn explain<T>(&self, source: &OsStr, opened: hyperslab::Result<T>) -> Result<T> {
        let error = match opened {
            Err(error) if is_absent(&error) => error,
            other => return Ok(other?),
        };
        match self.above(source) {
            Parent::Above(parent, name) => bail!("{error}{}", suggest::beside(parent, &name).await),
            _ => Err(error.into()),
        }
    }

    pub fn above(&self, source: &OsStr) -> Parent {
        // Cutting a URL inside its query, or before its host, would name another place altogether.
        let text = source.to_str().filter(|text| !text.contains('?')).unwrap_or_default();
        match text.trim_end_matches('/').rsplit_once('/') {
            Some((parent, name)) if !parent.ends_with('/') => {
                Parent::Above(self.locate(parent.as_ref()), name.into())
            }
            _ => Parent::Unknown,
        }
    }
}

fn is_absent(error: &Error) -> bool {
    error.kind() == ErrorKind::NotFound
}

/// Whether the cause lies in what is stored.
pub fn is_damage(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::TooLarge | ErrorKind::Unsupported)
}

/// A node to read.
#[derive(Args, Clone)]
pub struct Source {
    /// A path, or a file://, s3://, gs://, az:// or http(s):// URL
    #[arg(value_hint = ValueHint::AnyPath)]
    source: OsString,
    /// A path inside SOURCE, such as surface/t2m
    #[arg(value_hint = ValueHint::Other)]
    node: Option<String>,
    #[command(flatten)]
    pub options: Options,
}

impl Source {
    /// The store without its secrets, and the node.
    pub fn name(&self) -> String {
        let place = Location::new(&self.source).to_string();
        match self.path() {
            "" => place,
            path => format!("{}/{}", place.trim_end_matches('/'), path.trim_matches('/')),
        }
    }

    pub fn is_http(&self) -> bool {
        url::Url::parse(&self.source.to_string_lossy())
            .is_ok_and(|url| url.scheme().starts_with("http"))
    }

    /// The node's path, also if it was given as that of one of its documents.
    fn path(&self) -> &str {
        let path = self.node.as_deref().unwrap_or_default();
        match path.rsplit_once('/').unwrap_or(("", path)) {
            (folder, ".zarray" | ".zgroup" | ".zattrs" | ".zmetadata" | "zarr.json") => folder,
            ("", "" | ".") => "",
            _ => path,
        }
    }

    pub async fn open(&self) -> Result<Node> {
        Ok(self.open_with_parent().await?.0)
    }

    pub async fn open_with_parent(&self) -> Result<(Node, Parent)> {
        let root = hyperslab::open(self.options.locate(&self.source)).await;
        if root.as_ref().is_err_and(is_absent) && !self.path().is_empty() {
            // The folders above a node need not be groups.
            let at = |path: &str| self.options.locate(&self.source).with_option("node", path);
            let path = self.path().trim_matches('/');
            let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
            match hyperslab::open(at(path)).await {
                Err(error) if is_absent(&error) => {}
                found => return Ok((found?, Parent::Above(at(folder), name.into()))),
            }
        }
        match (self.options.explain(&self.source, root).await?, self.path()) {
            (node, "") => Ok((node, self.options.above(&self.source))),
            (Node::Group(group), path) => match group.node(path).await {
                Err(error) if is_absent(&error) => {
                    bail!("{error}{}", suggest::within(&group, path).await)
                }
                found => Ok((found?, Parent::Within(group, path.trim_matches('/').into()))),
            },
            (_, path) => {
                bail!(
                    "{}: this is an array, so it has no node {path:?}",
                    Location::new(&self.source)
                )
            }
        }
    }

    pub async fn open_member(&self) -> Result<(Array, Parent)> {
        match self.open_with_parent().await? {
            (Node::Group(group), _) => {
                if let Some(path) = group.wrapped_path()
                    && let Node::Array(array) = group.node(path).await?
                {
                    return Ok((array, Parent::Unknown));
                }
                let arrays = suggest::arrays(&group).await;
                bail!("{}: this is a group, not an array{arrays}", self.name())
            }
            (node, parent) => Ok((node.into_array()?, parent)),
        }
    }
}
