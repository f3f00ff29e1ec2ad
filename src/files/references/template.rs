//! The part of Jinja that references use: names and whole-number arithmetic in `{{ }}`.

use std::collections::HashMap;
use std::fmt::Write;

use crate::error::{Error, Result};

/// The most text that the templates of one set may read and write. It bounds time and memory.
const MAX_EXPANDED_BYTES: usize = 256 << 20;
/// How deep brackets and signs may nest.
const MAX_DEPTH: usize = 32;

#[derive(Clone, Copy)]
pub(super) enum Value<'a> {
    Number(i64),
    Text(&'a str),
}

pub(super) struct Templates {
    named: HashMap<String, String>,
    bytes_left: usize,
}

impl Templates {
    pub fn new(named: HashMap<String, String>) -> Templates {
        Templates { named, bytes_left: MAX_EXPANDED_BYTES }
    }

    /// Expands `text`, in which `variables` may be named beside the templates.
    pub fn render(&mut self, text: &str, variables: &[(&str, Value<'_>)]) -> Result<String> {
        self.expand(text, variables)
            .map_err(|error| error.context(format_args!("template {text:?}")))
    }

    fn expand(&mut self, text: &str, variables: &[(&str, Value<'_>)]) -> Result<String> {
        let mut spend = |bytes: usize| {
            let left = self.bytes_left.checked_sub(bytes).ok_or_else(|| {
                let limit = MAX_EXPANDED_BYTES >> 20;
                Error::too_large(format_args!("templates expand past the limit of {limit} MiB"))
            });
            left.map(|left| self.bytes_left = left)
        };
        spend(text.len())?;
        // To Jinja, the dash of `{{-` is no sign. It strips the white space before it.
        if ["{%", "{#", "{{-"].into_iter().any(|mark| text.contains(mark)) {
            return Err(other_jinja());
        }
        let (mut rendered, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once("{{") {
            rendered.push_str(before);
            let mut parser = Parser { rest: after, named: &self.named, variables, depth: 0 };
            match parser.sum()? {
                Value::Number(number) => _ = write!(rendered, "{number}"),
                Value::Text(text) => spend(text.len()).map(|()| rendered.push_str(text))?,
            }
            if !parser.eat("}}") {
                return Err(other_jinja());
            }
            rest = parser.rest;
        }
        rendered.push_str(rest);
        Ok(rendered)
    }
}

fn other_jinja() -> Error {
    Error::unsupported("only names, whole numbers, +, -, *, //, % and brackets are supported")
        .advise("write the references out, as version 0")
}

struct Parser<'a> {
    rest: &'a str,
    named: &'a HashMap<String, String>,
    variables: &'a [(&'a str, Value<'a>)],
    depth: usize,
}

type Operator = (&'static str, fn(i64, i64) -> Option<i64>);

/// Python rounds down, so a remainder has the divisor's sign.
fn remainder(a: i64, b: i64) -> Option<i64> {
    a.checked_rem(b).map(|rest| if rest != 0 && (rest < 0) != (b < 0) { rest + b } else { rest })
}

fn quotient(a: i64, b: i64) -> Option<i64> {
    a.checked_sub(remainder(a, b)?)?.checked_div(b)
}

impl<'a> Parser<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_ascii_start();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn sum(&mut self) -> Result<Value<'a>> {
        self.chain(&[("+", i64::checked_add), ("-", i64::checked_sub)], Parser::product)
    }

    fn product(&mut self) -> Result<Value<'a>> {
        self.chain(&[("*", i64::checked_mul), ("//", quotient), ("%", remainder)], Parser::operand)
    }

    fn chain(
        &mut self,
        operators: &[Operator],
        operand: fn(&mut Self) -> Result<Value<'a>>,
    ) -> Result<Value<'a>> {
        let mut value = operand(self)?;
        while let Some(&(_, operator)) = operators.iter().find(|(token, _)| self.eat(token)) {
            value = apply(operator, value, operand(self)?)?;
        }
        Ok(value)
    }

    fn operand(&mut self) -> Result<Value<'a>> {
        if self.eat("-") {
            return apply(i64::checked_sub, Value::Number(0), self.nested(Parser::operand)?);
        }
        if self.eat("(") {
            let value = self.nested(Parser::sum)?;
            return if self.eat(")") { Ok(value) } else { Err(other_jinja()) };
        }
        let end = self.rest.find(|c: char| !c.is_alphanumeric() && c != '_');
        let word;
        (word, self.rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        if !word.starts_with(|c: char| c.is_alphabetic() || c == '_') {
            return word.parse().map(Value::Number).map_err(|_| other_jinja());
        }
        if let Some(&(_, value)) = self.variables.iter().find(|(name, _)| *name == word) {
            return Ok(value);
        }
        match self.named.get(word) {
            // Such a template is a function, to be called with arguments.
            Some(text) if text.contains("{{") => Err(other_jinja()),
            Some(text) => Ok(Value::Text(text)),
            None => Err(Error::corrupt(format_args!("no template is named {word:?}"))),
        }
    }

    fn nested(&mut self, inner: fn(&mut Self) -> Result<Value<'a>>) -> Result<Value<'a>> {
        if self.depth == MAX_DEPTH {
            return Err(Error::too_large(format_args!(
                "it nests past the limit of {MAX_DEPTH} levels"
            )));
        }
        self.depth += 1;
        let value = inner(self);
        self.depth -= 1;
        value
    }
}

fn apply<'a>(
    operator: fn(i64, i64) -> Option<i64>,
    a: Value<'_>,
    b: Value<'_>,
) -> Result<Value<'a>> {
    let (Value::Number(a), Value::Number(b)) = (a, b) else {
        return Err(Error::unsupported(
            "arithmetic is supported on whole numbers, and not on text",
        ));
    };
    let value = operator(a, b).map(Value::Number);
    value.ok_or_else(|| Error::corrupt("the arithmetic divides by zero, or overflows 64 bits"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::ErrorKind::{Corrupt, TooLarge, Unsupported};

    fn render(text: &str) -> Result<String> {
        let named = [("u", "day"), ("f", "{{c}}")].map(|(name, text)| (name.into(), text.into()));
        Templates::new(named.into()).render(text, &[("i", Value::Number(7))])
    }

    #[test]
    fn arithmetic_is_pythons() {
        for (text, expected) in [
            ("{{u}}/{{ i }}.nc", "day/7.nc"),
            ("{{1 + i * 2 - 3}} {{(1 + i) * 2}} {{20 - i - 3}} {{100 // i // 2}}", "12 16 10 7"),
            ("{{ -i // 2}} {{i // -2}} {{ -i // -2}} {{ -8 // 2}}", "-4 -4 3 -4"),
            ("{{ -i % 3}} {{i % -3}} {{ -i % -3}} {{6 % -3}}", "2 -2 -1 0"),
            ("}} {a}", "}} {a}"),
        ] {
            assert_eq!(render(text).unwrap(), expected);
        }
    }

    #[test]
    fn all_else_is_refused() {
        let nested = |levels| format!("{{{{{}1{}}}}}", "(".repeat(levels), ")".repeat(levels));
        assert_eq!(render(&nested(MAX_DEPTH)).unwrap(), "1");
        for (text, kind) in [
            (nested(MAX_DEPTH + 1).as_str(), TooLarge),
            ("{{v}}", Corrupt),
            ("{{i // 0}}", Corrupt),
            ("{{9223372036854775807 + 1}}", Corrupt),
            ("{{i / 2}}", Unsupported),
            ("{{i ** 2}}", Unsupported),
            ("{{u * 9}}", Unsupported),
            ("{{f(c='a')}}", Unsupported),
            ("{{u.__class__}}", Unsupported),
            ("{% if i %}", Unsupported),
            ("{{-i + 10}}", Unsupported),
            ("{{i", Unsupported),
        ] {
            assert_eq!(render(text).unwrap_err().kind(), kind, "{text}");
        }
    }

    #[test]
    fn expansion_is_limited() {
        let mut templates = Templates::new([("u".into(), "x".repeat((1 << 20) - 5))].into());
        let rendered = std::iter::from_fn(|| templates.render("{{u}}", &[]).ok());
        assert_eq!(rendered.count(), 256);
    }
}
