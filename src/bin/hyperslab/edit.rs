//! `hyperslab attrs` and `hyperslab rm`.

use std::ffi::OsString;
use std::io::Write;

use anyhow::{Result, bail, ensure};
use clap::{Args, ValueHint};
use hyperslab::{Attribute, Attributes, ErrorKind, Node};

use crate::source::{Options, Setting, Source, setting};
use crate::{escape, output, progress, suggest};

const ATTRS: &str = "\
Examples:
  hyperslab attrs era5.zarr t2m
  hyperslab attrs era5.zarr/t2m --set units=K --set 'valid_range=[180, 330]' --delete comment";

const RM: &str = "\
Examples:
  hyperslab rm era5.zarr surface/t2m";

/// Print or change the attributes of an array or a group
///
/// Without --set and --delete, it prints them as one line of JSON. Other attributes are kept, also
/// those that other processes set meanwhile, and consolidated metadata stays true.
#[derive(Args)]
#[command(after_help = ATTRS)]
pub struct Attrs {
    #[command(flatten)]
    node: Source,
    /// Set an attribute. VALUE is JSON if it can be, and else a string
    #[arg(long, value_name = "KEY=VALUE", value_parser = setting, value_hint = ValueHint::Other)]
    set: Vec<Setting>,
    /// Remove an attribute, if it exists
    #[arg(long, value_name = "KEY", value_hint = ValueHint::Other)]
    delete: Vec<String>,
}

impl Attrs {
    pub async fn run(self) -> Result<()> {
        let mut changes = Attributes::new();
        for (name, text) in self.set {
            ensure!(!self.delete.contains(&name), "{name:?} cannot be both set and deleted");
            changes.insert(name, text.parse::<Attribute>().unwrap_or_else(|_| text.into()));
        }
        let (node, names) = (self.node.open().await?, self.delete);
        if changes.is_empty() && names.is_empty() {
            let mut out = output::stdout();
            writeln!(out, "{}", escape::json(&node.attributes().to_json_string()))?;
            return Ok(out.flush()?);
        }
        match &node {
            _ if changes.is_empty() => {}
            Node::Group(group) => group.update_attributes(changes).await?,
            array => array.clone().into_array()?.update_attributes(changes).await?,
        }
        match node {
            _ if names.is_empty() => Ok(()),
            Node::Group(group) => Ok(group.remove_attributes(names).await?),
            array => Ok(array.into_array()?.remove_attributes(names).await?),
        }
    }
}

/// Delete an array or a group, with everything in it
///
/// Consolidated metadata stays true. Nothing else may write to it meanwhile.
#[derive(Args)]
#[command(after_help = RM)]
pub struct Rm {
    /// The path or URL of the group that holds it
    #[arg(value_hint = ValueHint::AnyPath)]
    dest: OsString,
    /// Its path inside DEST, such as surface/t2m
    #[arg(value_hint = ValueHint::Other)]
    node: String,
    #[command(flatten)]
    options: Options,
}

impl Rm {
    pub async fn run(self) -> Result<()> {
        let _spinner = progress::spinner("deleting");
        let group = self.options.open(&self.dest).await?.into_group()?;
        match group.delete(&self.node).await {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                bail!("{error}{}", suggest::within(&group, &self.node).await)
            }
            deleted => Ok(deleted?),
        }
    }
}
