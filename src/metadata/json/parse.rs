//! Reads what Python's `json.loads` reads.

use std::sync::Arc;

use indexmap::IndexMap;

use super::budget::MemoryBudget;
use super::text::Text;
use super::value::{Attribute, Attributes, Float, Value};
use crate::error::{Error, Result};

/// How deep lists and objects may nest in a document.
pub(in crate::metadata) const MAX_NESTING: usize = 128;

/// About the memory of an item or a member, with its share of spare capacity and of small allocations.
const ITEM_COST: usize = 64;
/// What an object takes beside its members.
const OBJECT_COST: usize = 256;

/// Parses one value, in which lists and objects nest at most `levels` deep.
pub(in crate::metadata) fn parse(text: &str, levels: usize) -> Result<Attribute> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let mut parser = Parser { text, at: 0, levels, budget: MemoryBudget::new() };
    let value = parser.value()?;
    match parser.skip_space() {
        None => Ok(value),
        Some(_) => Err(parser.expected("the end of the text")),
    }
}

struct Parser<'a> {
    text: &'a str,
    /// A byte offset, always between characters.
    at: usize,
    /// How many more lists or objects may open.
    levels: usize,
    budget: MemoryBudget,
}

impl<'a> Parser<'a> {
    fn value(&mut self) -> Result<Attribute> {
        let value = match self.skip_space() {
            Some(b'{') => self.object()?,
            Some(b'[') => self.array()?,
            Some(b'"') => Value::String(self.string()?),
            Some(b'n') if self.eat("null") => Value::Null,
            Some(b't') if self.eat("true") => Value::Bool(true),
            Some(b'f') if self.eat("false") => Value::Bool(false),
            Some(b'N') if self.eat("NaN") => return Ok(f64::NAN.into()),
            Some(b'I') if self.eat("Infinity") => return Ok(f64::INFINITY.into()),
            Some(b'-') if self.eat("-Infinity") => return Ok(f64::NEG_INFINITY.into()),
            Some(b'-' | b'0'..=b'9') => self.number()?,
            _ => return Err(self.expected("a value")),
        };
        Ok(Attribute(value))
    }

    fn object(&mut self) -> Result<Value> {
        self.budget.take(OBJECT_COST)?;
        let mut members = IndexMap::new();
        self.sequence(b'}', |parser| {
            if parser.skip_space() != Some(b'"') {
                return Err(parser.expected("a name in double quotes"));
            }
            parser.budget.take(ITEM_COST)?;
            let name = parser.string()?;
            parser.skip_space();
            if !parser.eat(":") {
                return Err(parser.expected("':'"));
            }
            members.insert(name, parser.value()?);
            Ok(())
        })?;
        Ok(Value::Object(Attributes(Arc::new(members))))
    }

    fn array(&mut self) -> Result<Value> {
        let mut items = Vec::new();
        self.sequence(b']', |parser| {
            items.push(parser.value()?);
            Ok(())
        })?;
        Ok(Value::Array(items.into()))
    }

    /// Reads from an opening bracket to `close`, calling `item` between the commas.
    fn sequence(&mut self, close: u8, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        if self.levels == 0 {
            return Err(Error::too_large(format!(
                "JSON nesting at {} is deeper than the limit of {MAX_NESTING} levels",
                self.position()
            )));
        }
        self.levels -= 1;
        self.at += 1;
        if self.skip_space() != Some(close) {
            loop {
                self.budget.take(ITEM_COST)?;
                item(self)?;
                match self.skip_space() {
                    Some(b',') => self.at += 1,
                    Some(byte) if byte == close => break,
                    _ => return Err(self.expected(&format!("',' or '{}'", char::from(close)))),
                }
            }
        }
        self.at += 1;
        self.levels += 1;
        Ok(())
    }

    fn number(&mut self) -> Result<Value> {
        let start = self.at;
        self.eat("-");
        if !self.eat("0") {
            self.digits()?;
        }
        let integer_end = self.at;
        if self.eat(".") {
            self.digits()?;
        }
        if self.eat("e") || self.eat("E") {
            _ = self.eat("+") || self.eat("-");
            self.digits()?;
        }
        let spelling = &self.text[start..self.at];
        self.budget.take(spelling.len())?;
        Ok(if self.at == integer_end {
            let small = spelling.parse().ok().filter(|_| spelling != "-0");
            small.map_or_else(|| Value::BigInteger(spelling.into()), Value::Integer)
        } else {
            Value::Float(Float(spelling.into()))
        })
    }

    fn digits(&mut self) -> Result<()> {
        match self.take_while(|byte| byte.is_ascii_digit()) {
            "" => Err(self.expected("a digit")),
            _ => Ok(()),
        }
    }

    fn string(&mut self) -> Result<Text> {
        let literal = |byte| byte >= b' ' && byte != b'"' && byte != b'\\';
        self.at += 1;
        let head = self.take_while(literal);
        if self.eat("\"") {
            self.budget.take(head.len())?;
            return Ok(Text::new(head));
        }
        // A byte of text takes a unit of two bytes, as much spare capacity, and then its place again.
        let cost = |text: &str| (text.len() + 1).saturating_mul(5);
        self.budget.take(cost(head))?;
        // Escapes spell UTF-16, which need not be well formed.
        let mut units = Vec::from_iter(head.encode_utf16());
        while self.eat("\\") {
            let (unit, run) = (self.escape()?, self.take_while(literal));
            self.budget.take(cost(run))?;
            units.push(unit);
            units.extend(run.encode_utf16());
        }
        if !self.eat("\"") {
            return Err(self.expected("the '\"' that ends the string"));
        }
        Ok(Text::from_utf16(units))
    }

    /// Reads what follows a backslash.
    fn escape(&mut self) -> Result<u16> {
        let byte = match self.peek() {
            Some(byte @ (b'"' | b'\\' | b'/')) => byte,
            Some(b'b') => 0x08,
            Some(b'f') => 0x0c,
            Some(b'n') => b'\n',
            Some(b'r') => b'\r',
            Some(b't') => b'\t',
            Some(b'u') => {
                self.at += 1;
                return (0..4).try_fold(0, |unit, _| {
                    let digit = self.peek().and_then(|byte| char::from(byte).to_digit(16));
                    let digit = digit.ok_or_else(|| self.expected("a hexadecimal digit"))?;
                    self.at += 1;
                    Ok((unit << 4) | digit as u16)
                });
            }
            _ => return Err(self.expected("an escape such as \\\\ or \\n")),
        };
        self.at += 1;
        Ok(byte.into())
    }

    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    fn peek(&self) -> Option<u8> {
        self.rest().first().copied()
    }

    fn eat(&mut self, token: &str) -> bool {
        let found = self.rest().starts_with(token.as_bytes());
        if found {
            self.at += token.len();
        }
        found
    }

    /// `accept` treats all bytes outside ASCII alike, so this never stops inside a character.
    fn take_while(&mut self, accept: impl Fn(u8) -> bool) -> &'a str {
        let (start, rest) = (self.at, self.rest());
        self.at += rest.iter().position(|&byte| !accept(byte)).unwrap_or(rest.len());
        &self.text[start..self.at]
    }

    /// Moves to the next byte that is not white space, and returns it.
    fn skip_space(&mut self) -> Option<u8> {
        self.take_while(|byte| matches!(byte, b' ' | b'\n' | b'\r' | b'\t'));
        self.peek()
    }

    fn position(&self) -> String {
        let before = &self.text[..self.at];
        let line = before.bytes().filter(|&byte| byte == b'\n').count() + 1;
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
        format!("line {line}, column {column}")
    }

    #[cold]
    fn expected(&self, what: &str) -> Error {
        let found = match self.text[self.at..].chars().next() {
            Some(character) => format!("found {character:?}"),
            None => "the text ends".to_owned(),
        };
        Error::corrupt(format!("invalid JSON at {}: expected {what}, but {found}", self.position()))
    }
}
