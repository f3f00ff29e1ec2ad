//! Parses a set of references in JSON, of version 0 or 1.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use serde_json::value::RawValue;

use super::documents::is_document;
use super::generate;
use super::template::Templates;
use super::value::{self, References};
use crate::chunks::Reference;
use crate::error::{Error, Result};
use crate::files::json::{for_each_member, utf8};

/// How many references a set may have, with those that it generates.
const MAX_REFERENCES: usize = 10_000_000;

pub(super) fn parse(bytes: &[u8]) -> Result<References> {
    let text = utf8(bytes)?.trim_start_matches('\u{feff}');
    match Outline::of(text) {
        Ok(outline) => outline.read(text, text),
        Err(error) => {
            let masked = mask_non_finite(text).ok_or(error)?;
            Outline::of(&masked)?.read(&masked, text)
        }
    }
}

/// Python writes a bare `NaN` or `Infinity` in documents, where JSON has none. This gives the text
/// with numbers of the same length in their place, if it has any.
fn mask_non_finite(text: &str) -> Option<String> {
    let (mut masked, mut at, mut in_string) = (text.as_bytes().to_vec(), 0, false);
    while let Some(rest) = masked.get_mut(at..).filter(|rest| !rest.is_empty()) {
        match rest[0] {
            b'"' => in_string = !in_string,
            b'\\' => at += 1,
            b'N' | b'I' if !in_string => {
                let word =
                    ["NaN", "Infinity"].into_iter().find(|word| rest.starts_with(word.as_bytes()));
                rest[..word?.len()].fill(b'1');
            }
            _ => {}
        }
        at += 1;
    }
    String::from_utf8(masked).ok().filter(|masked| masked != text)
}

/// The members at the top.
#[derive(Default)]
struct Outline<'a> {
    version: Option<&'a RawValue>,
    refs: Option<&'a RawValue>,
    templates: Option<&'a RawValue>,
    rules: Option<&'a RawValue>,
    has_documents: bool,
}

impl<'a> Outline<'a> {
    fn of(text: &'a str) -> Result<Outline<'a>> {
        let mut outline = Outline::default();
        if !text.trim_start().starts_with('{') {
            return Ok(outline);
        }
        for_each_member(text, |name, value| {
            let value = Some(value).filter(|value| value.get() != "null");
            match name.as_str() {
                "version" => outline.version = value,
                "refs" => outline.refs = value,
                "templates" => outline.templates = value,
                "gen" => outline.rules = value,
                key => outline.has_documents |= is_document(key),
            }
            Ok(())
        })?;
        Ok(outline)
    }

    /// `original` is `text` before it was masked.
    fn read(&self, text: &str, original: &str) -> Result<References> {
        let refs = match (self.version.map(RawValue::get), self.refs) {
            (None, _) if self.has_documents => text,
            (Some("1"), Some(refs)) => refs.get(),
            // kerchunk takes such a set for version 1.
            (None, Some(refs)) => refs.get(),
            (Some(version), Some(_)) => {
                let problem =
                    format!("references of version {version} are not supported, only 0 and 1");
                return Err(Error::unsupported(problem));
            }
            _ => {
                return Err(Error::unsupported(
                    "unknown format: this JSON is neither a set of references nor a checkpoint's index",
                ));
            }
        };
        let named = self.templates.map(|named| serde_json::from_str(named.get())).transpose();
        let named = named.map_err(|cause| Error::corrupt(cause).context("`templates`"))?;
        // As in fsspec, a set without templates may have `{{` in a file's name.
        let mut reader = Reader {
            has_templates: named.as_ref().is_some_and(|named: &HashMap<_, _>| !named.is_empty()),
            templates: Templates::new(named.unwrap_or_default()),
            targets: HashMap::new(),
        };
        let span = |value: &RawValue| {
            let start = value.get().as_ptr().addr() - text.as_ptr().addr();
            start..start + value.get().len()
        };
        let mut all = Vec::new();
        let mut add = |key: String, reference| {
            if all.len() == MAX_REFERENCES {
                let problem =
                    format!("there are more references than the limit of {MAX_REFERENCES}");
                return Err(Error::too_large(problem).advise("write them out in Parquet"));
            }
            all.push((key.into_boxed_str(), reference));
            Ok(())
        };
        for_each_member(refs, |key, value| {
            let reference = reader.reference(&original[span(value)]);
            let reference =
                reference.map_err(|error| error.context(format_args!("reference {key:?}")))?;
            add(key, reference)
        })?;
        if let Some(rules) = self.rules {
            generate::expand(&original[span(rules)], &mut reader.templates, add)
                .map_err(|error| error.context("`gen`"))?;
        }
        Ok(all.into_iter().collect())
    }
}

struct Reader<'a> {
    has_templates: bool,
    templates: Templates,
    /// By their spelling, so that each is unescaped, expanded and kept once.
    targets: HashMap<&'a str, Arc<str>>,
}

impl<'a> Reader<'a> {
    fn reference(&mut self, spelled: &'a str) -> Result<Reference> {
        if spelled.starts_with('{') {
            return Ok(Reference::Inline(Bytes::copy_from_slice(spelled.as_bytes())));
        }
        if spelled.starts_with('"') {
            return value::inline(serde_json::from_str(spelled).map_err(Error::corrupt)?);
        }
        if let Ok((target, offset, length)) = serde_json::from_str(spelled) {
            return value::range(self.target(target)?, offset, length);
        }
        let [target] = serde_json::from_str(spelled).map_err(|_| invalid())?;
        Ok(Reference::At(self.target(target)?, None))
    }

    fn target(&mut self, spelled: &'a RawValue) -> Result<Arc<str>> {
        if let Some(known) = self.targets.get(spelled.get()) {
            return Ok(known.clone());
        }
        let mut target: String = serde_json::from_str(spelled.get()).map_err(|_| invalid())?;
        if self.has_templates && target.contains("{{") {
            target = self.templates.render(&target, &[])?;
        }
        Ok(self.targets.entry(spelled.get()).or_insert(target.into()).clone())
    }
}

fn invalid() -> Error {
    Error::corrupt(
        "expected text, an object, [target], or [target, offset, length] with whole numbers below 2^63",
    )
}
