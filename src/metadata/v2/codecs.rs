//! Codecs as numcodecs spells them.
