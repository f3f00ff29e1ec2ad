//! Writes values as JSON text.

use std::fmt::{self, Debug, Display, Formatter, Write};

use super::text::Text;
use super::value::{Attribute, Attributes, Value, non_finite_name};

#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    /// Python's dialect, for people to read.
    Shown,
    /// Python's dialect in ASCII, which is all that old versions of zarr-python read.
    Stored,
    /// Standard JSON: floats that are not finite are in quotes.
    Standard,
}

/// The text of a document, laid out as zarr-python does.
pub(in crate::metadata) fn stored(members: &Attributes) -> String {
    fmt::from_fn(|out| Writer { out, dialect: Dialect::Stored, level: Some(0) }.object(members))
        .to_string()
}

/// One line of standard JSON.
pub(super) fn standard(value: &Attribute) -> String {
    fmt::from_fn(|out| Writer { out, dialect: Dialect::Standard, level: None }.value(value))
        .to_string()
}

struct Writer<'a, 'b> {
    out: &'a mut Formatter<'b>,
    dialect: Dialect,
    /// The level of indentation, or `None` to stay on one line.
    level: Option<usize>,
}

impl<'a, 'b> Writer<'a, 'b> {
    fn shown(out: &'a mut Formatter<'b>) -> Self {
        Writer { level: out.alternate().then_some(0), out, dialect: Dialect::Shown }
    }

    fn value(&mut self, value: &Attribute) -> fmt::Result {
        match &value.0 {
            Value::Null => self.out.write_str("null"),
            Value::Bool(value) => write!(self.out, "{value}"),
            Value::Integer(value) => write!(self.out, "{value}"),
            Value::BigInteger(digits) => self.out.write_str(digits),
            Value::Float(float) => match non_finite_name(float.value()) {
                Some(name) if self.dialect == Dialect::Standard => write!(self.out, "\"{name}\""),
                _ => self.out.write_str(&float.0),
            },
            Value::String(text) => self.string(text),
            Value::Array(items) => self.sequence(['[', ']'], items.iter(), Self::value),
            Value::Object(members) => self.object(members),
        }
    }

    fn object(&mut self, members: &Attributes) -> fmt::Result {
        self.sequence(['{', '}'], members.0.iter(), |writer, (name, value)| {
            writer.string(name)?;
            writer.out.write_str(": ")?;
            writer.value(value)
        })
    }

    fn sequence<T>(
        &mut self,
        [open, close]: [char; 2],
        items: impl ExactSizeIterator<Item = T>,
        write_item: impl Fn(&mut Self, T) -> fmt::Result,
    ) -> fmt::Result {
        self.out.write_char(open)?;
        if items.len() > 0 {
            let outer = self.level;
            self.level = outer.map(|level| level + 1);
            for (index, item) in items.enumerate() {
                if index > 0 {
                    self.out.write_str(if outer.is_some() { "," } else { ", " })?;
                }
                self.new_line()?;
                write_item(self, item)?;
            }
            self.level = outer;
            self.new_line()?;
        }
        self.out.write_char(close)
    }

    fn new_line(&mut self) -> fmt::Result {
        let Some(level) = self.level else { return Ok(()) };
        self.out.write_char('\n')?;
        (0..level).try_for_each(|_| self.out.write_str("    "))
    }

    fn string(&mut self, text: &Text) -> fmt::Result {
        self.out.write_char('"')?;
        match text {
            Text::Unicode(text) => text.chars().try_for_each(|c| self.character(c))?,
            Text::Unpaired(text) => {
                char::decode_utf16(text.units.iter().copied()).try_for_each(|c| match c {
                    Ok(c) => self.character(c),
                    Err(half) => self.escape(half.unpaired_surrogate()),
                })?;
            }
        }
        self.out.write_char('"')
    }

    fn character(&mut self, c: char) -> fmt::Result {
        match c {
            '"' | '\\' | '\n' | '\r' | '\t' => write!(self.out, "{}", c.escape_default()),
            _ if c.is_control() || (self.dialect == Dialect::Stored && !c.is_ascii()) => {
                c.encode_utf16(&mut [0; 2]).iter().try_for_each(|&unit| self.escape(unit))
            }
            _ => self.out.write_char(c),
        }
    }

    fn escape(&mut self, unit: u16) -> fmt::Result {
        write!(self.out, "\\u{unit:04x}")
    }
}

impl Display for Attribute {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Writer::shown(f).value(self)
    }
}

impl Debug for Attribute {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl Display for Attributes {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Writer::shown(f).object(self)
    }
}

impl Debug for Attributes {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

/// Displays the start of a value, for an error message.
pub(in crate::metadata) struct Excerpt<'a>(pub &'a Attribute);

impl Display for Excerpt<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut start = Truncated { text: String::new(), remaining: 60 };
        let rest = if write!(start, "{}", self.0).is_ok() { "" } else { "..." };
        write!(f, "{}{rest}", start.text)
    }
}

/// Takes `remaining` more characters and then fails, so that a huge value is never written out.
struct Truncated {
    text: String,
    remaining: usize,
}

impl Write for Truncated {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.chars().try_for_each(|c| {
            self.remaining = self.remaining.checked_sub(1).ok_or(fmt::Error)?;
            self.text.write_char(c)
        })
    }
}
