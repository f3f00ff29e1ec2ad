//! `info` for programs. Members may be added, but none is ever renamed or removed.

use anyhow::Result;
use hyperslab::{Attribute, Attributes, Codec, Dataset, Group, Node, PendingAppend, ZarrFormat};

use super::entry::{Entry, fill_value, order};
use crate::value::{Json, Value};
use crate::{append, output};

/// `nodes` is `None` for a group that cannot be listed.
pub(super) async fn document(top: &Entry, nodes: Option<&[Entry]>) -> Result<String> {
    let mut document = facts(Attributes::new(), top)?;
    if let Node::Group(group) = &top.node {
        let one = |entry: &Entry| facts([("path", &entry.path)].into(), entry);
        let all = |nodes: &[Entry]| nodes.iter().map(one).collect::<Result<Attribute>>();
        document.insert("nodes", nodes.map(all).transpose()?);
        if nodes.is_some() {
            // A damaged ledger must not hide the rest.
            let pending = pending_appends(group).await.inspect_err(|error| output::report(error));
            document.insert("pending_appends", pending.ok());
        }
    }
    Ok(document.to_json_string())
}

async fn pending_appends(group: &Group) -> Result<Attribute> {
    let dataset = Dataset::from_group(group).await?;
    let one = |pending: &PendingAppend| {
        let labels = Json(&Value::List(append::labels(&dataset, pending)?)).to_string();
        let mut facts = Attributes::from([("dimension", pending.dimension())]);
        facts.extend([("start", pending.rows().start), ("stop", pending.rows().end)]);
        facts.insert("complete", pending.is_complete());
        facts.insert("labels", labels.parse::<Attribute>()?);
        facts.insert("variables", pending.variables().to_vec());
        Ok(facts)
    };
    dataset.pending_appends().await?.iter().map(one).collect()
}

// `Attributes` keeps the order of members and the digits of big integers, unlike a JSON value.
fn facts(mut facts: Attributes, entry: &Entry) -> Result<Attributes> {
    if let Node::Array(array) = &entry.node {
        let fill = fill_value(array)?.map(|fill| Json(&fill).to_string().parse::<Attribute>());
        facts.insert("kind", "array");
        facts.insert("data_type", array.data_type().to_string());
        facts.insert("shape", array.shape());
        facts.insert("dimension_names", array.dimension_names());
        facts.insert("chunks", array.chunks());
        facts.insert("shards", array.shards());
        facts.insert("order", order(array));
        facts.insert("codecs", array.codecs().iter().map(Codec::to_json).collect::<Attribute>());
        facts.insert("fill_value", fill.transpose()?);
    } else {
        facts.insert("kind", "group");
    }
    facts.insert("zarr_format", entry.node.zarr_format().map(ZarrFormat::version));
    if let Some(stored) = entry.stored {
        facts.extend([("stored_bytes", stored.bytes), ("stored_chunks", stored.chunks)]);
    }
    facts.insert("attributes", entry.node.attributes());
    Ok(facts)
}
