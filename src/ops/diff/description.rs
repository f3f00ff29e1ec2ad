//! Compares all of two nodes but their values.

use std::collections::BTreeSet;

use super::values::spell;
use crate::dataset::is_missing;
use crate::handles::{Array, Node};
use crate::metadata::{Attribute, Attributes, DIMENSIONS};
use crate::slab::Slab;

/// Attributes that are longer are shortened.
const MAX_SHOWN: usize = 60;

pub(super) fn compare(pair: &[Option<Node>; 2]) -> Vec<String> {
    match pair {
        [Some(Node::Array(first)), Some(Node::Array(second))] => arrays([first, second]),
        [Some(first), Some(second)] if first.kind() == second.kind() => {
            attributes([first, second].map(Node::attributes))
        }
        [Some(first), Some(second)] => {
            let [first, second] = [first, second].map(|node| node.kind().with_article());
            vec![format!("the first is {first}, and the second {second}")]
        }
        [_, None] => vec!["only the first has it".into()],
        [None, _] => vec!["only the second has it".into()],
    }
}

/// An array, with what the formats spell in different ways taken out of its attributes.
struct Meaning {
    names: Vec<String>,
    mask: Option<Slab>,
    attributes: Attributes,
}

impl Meaning {
    fn of(array: &Array) -> Meaning {
        let (mut attributes, mut names) = (array.attributes(), array.dimension_names());
        let mask = array.current().metadata.masked_value(&attributes);
        if mask.is_ok() {
            attributes.remove("_FillValue");
        }
        if names.is_some() {
            attributes.remove(DIMENSIONS);
        }
        names.take_if(|names| names.iter().all(String::is_empty));
        // Masking NaN or NaT changes nothing.
        let mask = mask.ok().flatten().filter(|mask| !is_missing(mask));
        Meaning { names: names.unwrap_or_default(), mask, attributes }
    }
}

fn arrays(pair: [&Array; 2]) -> Vec<String> {
    let [first, second] = pair.map(Meaning::of);
    let mask = |it: &Meaning| it.mask.as_ref().map_or("none".into(), |mask| spell(mask, 0));
    let facts = [
        ("the shapes", pair.map(|array| format!("{:?}", array.shape()))),
        ("the dimension names", [&first, &second].map(|it| format!("{:?}", it.names))),
        ("the values for missing (_FillValue)", [&first, &second].map(mask)),
    ];
    let differing = facts.into_iter().filter(|(_, [first, second])| first != second);
    let lines = differing.map(|(what, [first, second])| format!("{what} are {first} and {second}"));
    lines.chain(attributes([first.attributes, second.attributes])).collect()
}

fn attributes([first, second]: [Attributes; 2]) -> Vec<String> {
    let shown = |value: Option<&Attribute>| {
        let text = value.map_or("absent".into(), Attribute::to_string);
        let end = text.char_indices().nth(MAX_SHOWN).map(|(end, _)| end);
        end.map(|end| format!("{}…", &text[..end])).unwrap_or(text)
    };
    // netCDF-C's notes describe the documents of Zarr v2.
    let counts = |name: &&str| !name.to_lowercase().starts_with("_nczarr");
    let names = first.iter().chain(&second).map(|(name, _)| name).filter(counts);
    let differing = names.filter(|name| first.get(name) != second.get(name));
    let line = |name| {
        format!(
            "the attribute {name:?} is {} and {}",
            shown(first.get(name)),
            shown(second.get(name))
        )
    };
    differing.collect::<BTreeSet<&str>>().into_iter().map(line).collect()
}
