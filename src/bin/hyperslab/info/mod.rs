//! `hyperslab info`.

use std::io::Write;

use anyhow::Result;
use clap::Args;
use hyperslab::{Attribute, Attributes, ErrorKind, Node};

use crate::source::Source;
use crate::{escape, output};

/// Show the facts of an array, or the nodes of a group
#[derive(Args)]
pub struct Info {
    #[command(flatten)]
    source: Source,
    /// Print one line of JSON
    #[arg(long, required = true)]
    json: bool,
}

impl Info {
    pub async fn run(self) -> Result<()> {
        let top = self.source.open().await?;
        let mut facts = Attributes::from([("attributes", top.attributes())]);
        let entry = |node: &Node| {
            let path = node.path().strip_prefix(&format!("{}/", top.path()));
            let path = path.filter(|_| !top.path().is_empty()).unwrap_or(node.path());
            let kind = if matches!(node, Node::Array(_)) { "array" } else { "group" };
            Attributes::from([("path", path), ("kind", kind)])
        };
        if let Node::Group(group) = &top {
            let nodes = match group.descendants().await {
                Err(error) if error.kind() == ErrorKind::Unsupported => None,
                listed => Some(listed?.iter().map(entry).collect::<Attribute>()),
            };
            facts.insert("nodes", nodes);
        } else {
            facts.insert("shape", top.clone().into_array()?.shape());
        }
        let mut out = output::stdout();
        writeln!(out, "{}", escape::json(&facts.to_json_string()))?;
        Ok(out.flush()?)
    }
}
