//! The part of Python's literal syntax that npy headers and NumPy's descrs use.

use serde_json::{Map, Value};

use crate::error::{Error, Result};

const MAX_DEPTH: usize = 128;

/// Parses dicts, lists, tuples (as arrays), strings, integers, `True`, `False` and `None`,
/// including Python 2's `3L` and `u'x'`.
pub(crate) fn parse(text: &str) -> Result<Value> {
    let mut parser = Parser { rest: text, len: text.len() };
    let value = parser.value(0)?;
    if parser.rest.trim_ascii_start().is_empty() {
        Ok(value)
    } else {
        Err(parser.expected("the end"))
    }
}

/// A Python string literal that holds `text`.
pub(super) fn quote(text: &str) -> String {
    let mut quoted = String::from('\'');
    for c in text.chars() {
        match c {
            '\'' | '\\' => quoted.extend(['\\', c]),
            _ if c.is_control() => quoted += &format!("\\x{:02x}", u32::from(c)),
            _ => quoted.push(c),
        }
    }
    quoted + "'"
}

struct Parser<'a> {
    rest: &'a str,
    len: usize,
}

impl Parser<'_> {
    fn expected(&self, what: &str) -> Error {
        let at = self.len - self.rest.len();
        Error::corrupt(format_args!("malformed Python literal: expected {what} at byte {at}"))
    }

    /// Consumes `token` if it is next, after any white space.
    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_ascii_start();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn next(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let next = chars.next();
        self.rest = chars.as_str();
        next
    }

    fn value(&mut self, depth: usize) -> Result<Value> {
        if depth >= MAX_DEPTH {
            let message = format_args!("a Python literal nests past the limit of {MAX_DEPTH}");
            return Err(Error::too_large(message));
        }
        if self.eat("{") {
            return self.dict(depth + 1);
        }
        for (open, close) in [("[", "]"), ("(", ")")] {
            if self.eat(open) {
                return self.sequence(close, depth + 1);
            }
        }
        for (word, value) in [("True", true.into()), ("False", false.into()), ("None", Value::Null)]
        {
            if self.eat(word) {
                return Ok(value);
            }
        }
        match self.string()? {
            Some(text) => Ok(text.into()),
            None => self.integer(),
        }
    }

    /// Calls `item` for each item up to `close`, and tells whether there was a comma.
    fn items(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<bool> {
        let mut comma = false;
        while !self.eat(close) {
            item(self)?;
            if self.eat(",") {
                comma = true;
            } else if !self.rest.starts_with(close) {
                return Err(self.expected(&format!("',' or '{close}'")));
            }
        }
        Ok(comma)
    }

    fn sequence(&mut self, close: &str, depth: usize) -> Result<Value> {
        let mut values = Vec::new();
        let comma =
            self.items(close, |parser| parser.value(depth).map(|value| values.push(value)))?;
        // `(3)` is a number, and only `(3,)` a tuple.
        let bracketed = if close == ")" && !comma { values.pop() } else { None };
        Ok(bracketed.unwrap_or(values.into()))
    }

    fn dict(&mut self, depth: usize) -> Result<Value> {
        let mut members = Map::new();
        self.items("}", |parser| {
            let key = parser.string()?.ok_or_else(|| parser.expected("a key in quotes"))?;
            if !parser.eat(":") {
                return Err(parser.expected("':'"));
            }
            members.insert(key, parser.value(depth)?);
            Ok(())
        })?;
        Ok(members.into())
    }

    fn integer(&mut self) -> Result<Value> {
        let after = self.rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == '-');
        let digits = &self.rest[..self.rest.len() - after.len()];
        let value = (digits.parse::<u64>().map(Value::from))
            .or_else(|_| digits.parse::<i64>().map(Value::from))
            .map_err(|_| {
                self.expected(if digits.is_empty() { "a value" } else { "an integer of 64 bits" })
            })?;
        self.rest = after.strip_prefix(['L', 'l']).unwrap_or(after);
        Ok(value)
    }

    /// A string, if one is next.
    fn string(&mut self) -> Result<Option<String>> {
        let Some(open) = ["'", "\"", "u'", "u\""].into_iter().find(|open| self.eat(open)) else {
            return Ok(None);
        };
        let mut text = String::new();
        loop {
            match self.next() {
                None | Some('\n') => return Err(self.expected("a closing quote")),
                Some('\\') => text.push(self.escape().ok_or_else(|| self.expected("an escape"))?),
                Some(c @ ('\'' | '"')) if open.ends_with(c) => return Ok(Some(text)),
                Some(c) => text.push(c),
            }
        }
    }

    /// The escapes that Python's `repr` writes.
    fn escape(&mut self) -> Option<char> {
        let digits = match self.next()? {
            c @ ('\\' | '\'' | '"') => return Some(c),
            'n' => return Some('\n'),
            'r' => return Some('\r'),
            't' => return Some('\t'),
            'x' => 2,
            'u' => 4,
            'U' => 8,
            _ => return None,
        };
        let code = (0..digits).try_fold(0, |code, _| Some(code << 4 | self.next()?.to_digit(16)?));
        char::from_u32(code?)
    }
}
