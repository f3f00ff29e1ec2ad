//! `hyperslab info`.

mod coordinates;
mod entry;
mod json;
mod members;
mod text;

use std::collections::BTreeSet;
use std::io::Write;

use anyhow::{Result, bail};
use clap::Args;
use futures::{StreamExt, TryStreamExt, stream};
use hyperslab::{ErrorKind, Node, StoredChunk};

use self::entry::{Entry, Stored};
use crate::source::Source;
use crate::{escape, output, progress};

const EXAMPLES: &str = "\
Examples:
  hyperslab info era5.zarr
  hyperslab info --size era5.zarr t2m
  hyperslab info --json https://example.org/model.safetensors | jq -r '.nodes[].path'";

/// How many arrays are listed at once for `--size`.
const AT_ONCE: usize = 16;

/// Show the facts of an array, or the tree of a group
///
/// It reads only metadata, the appends that are pending and, except for --json, the coordinates,
/// whose ranges it shows. Members that cannot be opened are reported after the others, and the
/// exit status is then 1.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Info {
    #[command(flatten)]
    source: Source,
    /// Print one line of JSON
    #[arg(long)]
    json: bool,
    /// Add the stored size, which takes a listing of every chunk
    #[arg(long)]
    size: bool,
}

impl Info {
    pub async fn run(self) -> Result<()> {
        let spinner = progress::spinner("listing");
        let (node, parent) = self.source.open_with_parent().await?;
        let mut damage = Vec::new();
        let listing = match &node {
            Node::Group(group) => members::descendants(group, &mut damage).await,
            _ => Ok(Vec::new()),
        };
        let mut top = self.entry(node.clone(), &node).await?;
        let nodes: Option<Vec<Entry>> = match listing {
            Err(error) if error.kind() == ErrorKind::Unsupported && self.source.is_http() => {
                spinner.suspend(|| output::report(error));
                None
            }
            listing => {
                let entries = stream::iter(listing?).map(|inner| self.entry(inner, &node));
                Some(entries.buffered(AT_ONCE).try_collect().await?)
            }
        };
        drop(spinner);
        if let (true, Node::Group(_), Some(nodes)) = (self.size, &node, &nodes) {
            top.stored = Some(
                nodes.iter().filter_map(|entry| entry.stored).fold(Stored::default(), Stored::add),
            );
        }
        if !self.json {
            let (ranges, pending) =
                tokio::join!(coordinates::ranges(&node, &parent), coordinates::pending(&node));
            output::print(text::lines(
                self.source.name(),
                &top,
                nodes.as_deref().unwrap_or_default(),
                ranges,
                pending,
            )?)?;
        } else {
            let (document, mut out) =
                (json::document(&top, nodes.as_deref()).await?, output::stdout());
            writeln!(out, "{}", escape::json(&document))?;
            out.flush()?;
        }
        if !damage.is_empty() {
            // The tensors of a damaged shard share one error.
            let causes: BTreeSet<String> = damage.iter().map(ToString::to_string).collect();
            causes.into_iter().for_each(output::report);
            bail!("{}: {} of its members cannot be shown", self.source.name(), damage.len());
        }
        Ok(())
    }

    async fn entry(&self, node: Node, top: &Node) -> Result<Entry> {
        let stored = match &node {
            Node::Array(array) if self.size => {
                let one = |chunk: &StoredChunk| Stored { bytes: chunk.size(), chunks: 1 };
                Some(
                    array
                        .stored_chunks()
                        .await?
                        .iter()
                        .map(one)
                        .fold(Stored::default(), Stored::add),
                )
            }
            _ => None,
        };
        let path = match top.path() {
            "" => node.path(),
            top => node.path().get(top.len() + 1..).unwrap_or_default(),
        };
        Ok(Entry { path: path.to_owned(), node, stored })
    }
}
