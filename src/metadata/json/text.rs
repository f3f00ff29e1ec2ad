//! Strings, which in JSON may hold halves of surrogate pairs.

use std::hash::{Hash, Hasher};

use indexmap::Equivalent;

/// A string value or a member's name.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Text {
    Unicode(Box<str>),
    /// Python makes these from file names that are not UTF-8.
    Unpaired(Box<Unpaired>),
}

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Unpaired {
    pub units: Vec<u16>,
    lossy: String,
}

impl Text {
    pub fn new(text: impl Into<String>) -> Text {
        Text::Unicode(text.into().into_boxed_str())
    }

    pub fn from_utf16(units: Vec<u16>) -> Text {
        match String::from_utf16(&units) {
            Ok(text) => Text::new(text),
            Err(_) => {
                let lossy = String::from_utf16_lossy(&units);
                Text::Unpaired(Box::new(Unpaired { units, lossy }))
            }
        }
    }

    /// The text, with U+FFFD for each lone surrogate.
    pub fn as_str(&self) -> &str {
        match self {
            Text::Unicode(text) => text,
            Text::Unpaired(text) => &text.lossy,
        }
    }
}

impl Hash for Text {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Text::Unicode(text) => text.hash(state),
            Text::Unpaired(text) => text.units.hash(state),
        }
    }
}

impl Equivalent<Text> for str {
    fn equivalent(&self, key: &Text) -> bool {
        matches!(key, Text::Unicode(text) if **text == *self)
    }
}
