//! Makes text from a store safe to show.

use std::borrow::Cow;
use std::fmt::Write;

/// Whether a terminal would obey the character: control codes, line and paragraph separators, and
/// the marks that reorder bidirectional text.
fn is_command(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn replace(text: &str, spell: impl Fn(&mut String, char) -> std::fmt::Result) -> Cow<'_, str> {
    if !text.contains(is_command) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        // Writing to a string cannot fail.
        let _ = if is_command(c) { spell(&mut safe, c) } else { safe.write_char(c) };
    }
    safe.into()
}

/// Text for one line of a terminal.
pub fn plain(text: &str) -> Cow<'_, str> {
    replace(text, |out, c| write!(out, "{}", c.escape_default()))
}

/// One line of JSON, with the same meaning. Such characters can only be inside its strings.
pub fn json(line: &str) -> Cow<'_, str> {
    replace(line, |out, c| write!(out, "\\u{:04x}", u32::from(c)))
}

/// A CSV cell that a spreadsheet takes as text, never as a formula. It keeps line feeds and tabs.
pub fn csv(text: &str) -> String {
    const FORMULA: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
    let text = replace(text, |out, c| match c {
        '\n' | '\t' => out.write_char(c),
        _ => write!(out, "{}", c.escape_default()),
    });
    // Split at a semicolon or a tab, a row has its quotes in the middle of cells, where they do nothing.
    let guarded = |piece: &str| match piece.trim_start().starts_with(FORMULA) {
        true => format!("'{piece}"),
        false => piece.to_owned(),
    };
    let text: String = text.split_inclusive([';', '\t', '\n']).map(guarded).collect();
    let guard = if text.starts_with('\t') { "'" } else { "" };
    // Some spreadsheets split at semicolons and tabs, and most readers skip an empty line.
    if text.trim().is_empty() || text.contains([',', '"', '\n', ';', '\t']) {
        format!("\"{guard}{}\"", text.replace('"', "\"\""))
    } else {
        format!("{guard}{text}")
    }
}
