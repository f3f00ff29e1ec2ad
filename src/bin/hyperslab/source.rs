//! The arguments that name a store and a node in it.

use std::ffi::OsString;

use anyhow::{Result, bail};
use clap::Args;
use hyperslab::{Location, Node};

/// A node to read.
#[derive(Args)]
pub struct Source {
    /// A path, or a file://, s3:// or http(s):// URL
    source: OsString,
    /// A path inside SOURCE, such as surface/t2m
    node: Option<String>,
    /// Set a store option, such as anonymous=true
    #[arg(short, long = "option", value_name = "KEY=VALUE", value_parser = option)]
    options: Vec<(String, String)>,
}

fn option(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    Ok((key.into(), value.into()))
}

impl Source {
    pub async fn open(&self) -> Result<Node> {
        let with = |place: Location, (key, value): &(String, String)| place.with_option(key, value);
        let place = self.options.iter().fold(Location::new(&self.source), with);
        match (hyperslab::open(&place).await?, self.node.as_deref()) {
            (Node::Group(group), Some(path)) => Ok(group.node(path).await?),
            (_, Some(path)) if !path.trim_matches('/').is_empty() => {
                bail!("{place}: this is an array, so there is no {path:?} in it")
            }
            (node, _) => Ok(node),
        }
    }
}
