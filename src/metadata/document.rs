//! A metadata document: from stored bytes to a JSON object, and back.

use bytes::Bytes;

use super::json::{self, Attribute, Attributes, MAX_NESTING};
use crate::error::{Error, ErrorKind, Result, refuse_lfs_pointer};

/// The largest document, in bytes.
pub(crate) const MAX_DOCUMENT: u64 = 256 << 20;

/// Any JSON object, with exact values. Cloning is cheap.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Document(pub(super) Attributes);

impl Document {
    pub fn parse(bytes: &[u8]) -> Result<Document> {
        Document::parse_nested(bytes, MAX_NESTING)
    }

    pub(super) fn parse_nested(bytes: &[u8], levels: usize) -> Result<Document> {
        check_size(bytes.len())?;
        refuse_lfs_pointer(bytes)?;
        Document::from_value(json::parse(text(bytes)?, levels)?)
    }

    pub(super) fn from_value(value: Attribute) -> Result<Document> {
        value.try_into().map(Document).map_err(|error| error.with_kind(ErrorKind::Corrupt))
    }

    pub fn to_bytes(&self) -> Bytes {
        json::stored(&self.0).into()
    }

    /// Refuses a document that could be written, but not read again.
    pub fn check_limits(&self) -> Result<()> {
        self.check_nesting()?;
        Document::parse(&self.to_bytes()).map(drop)
    }

    pub(super) fn check_nesting(&self) -> Result<()> {
        if !Attribute::from(self.0.clone()).nests_within(MAX_NESTING) {
            let message = format!("JSON nesting is deeper than the limit of {MAX_NESTING} levels");
            return Err(Error::too_large(message));
        }
        Ok(())
    }
}

fn check_size(len: usize) -> Result<()> {
    if len as u64 > MAX_DOCUMENT {
        let limit = MAX_DOCUMENT >> 20;
        let message = format!("the document has {len} bytes, over the limit of {limit} MiB");
        return Err(Error::too_large(message));
    }
    Ok(())
}

fn text(bytes: &[u8]) -> Result<&str> {
    let refusal = |cause: &str| Error::corrupt(format!("invalid JSON: {cause}"));
    match bytes {
        [] => Err(refusal("the document is empty")),
        [b'<', ..] => Err(refusal("this looks like an HTML or XML page")),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [b'{', 0, ..] | [0, b'{', ..] => {
            Err(refusal("the text is UTF-16 or UTF-32; save it as UTF-8"))
        }
        _ => str::from_utf8(bytes).map_err(|error| {
            let line = bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count();
            refusal(&format!("line {line} is not UTF-8; save the document as UTF-8"))
        }),
    }
}

impl From<Document> for Attributes {
    fn from(document: Document) -> Attributes {
        document.0
    }
}

impl From<Attributes> for Document {
    fn from(attributes: Attributes) -> Document {
        Document(attributes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_editors_habits_change_nothing() {
        let edited = Document::parse(b"\xef\xbb\xbf{\r\n\t\"a\" : 1\r\n}\r\n").unwrap();
        assert_eq!(edited, Attributes::from([("a", 1)]).into());
    }

    #[test]
    fn what_is_no_json_object_is_named() {
        for (bytes, cause) in [
            (&b""[..], "empty"),
            (b"<!DOCTYPE html>", "HTML"),
            (b"\xff\xfe{\0}\0", "UTF-16"),
            (b"\0{\0}", "UTF-16"),
            (b"{\n\"a\": \"\xb0C\"}", "line 2 is not UTF-8"),
            (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
            (b"[1]", "expected a JSON object, not [1]"),
        ] {
            let error = Document::parse(bytes).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Corrupt);
            assert!(error.to_string().contains(cause), "{error}");
        }
    }

    #[test]
    fn size_is_limited() {
        let error = Document::parse(&vec![0; MAX_DOCUMENT as usize + 1]).unwrap_err();
        assert!(error.to_string().contains("limit of 256 MiB"), "{error}");
    }

    #[test]
    fn the_check_before_writing_agrees_with_reading() {
        for (levels, fits) in [(127, true), (128, false)] {
            let value = (0..levels).fold(Attribute::from(0), |inner, _| [inner].into());
            let document = Document(Attributes::from([("a", value)]));
            assert_eq!(document.check_limits().is_ok(), fits);
            assert_eq!(Document::parse(&document.to_bytes()).is_ok(), fits);
        }
    }
}
