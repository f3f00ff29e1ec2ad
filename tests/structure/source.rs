//! Reads Rust files as tokens, and resolves their paths to the files that define them.
//!
//! It sees `use` and written paths, also in macros, but not which `impl` a method call reaches.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

type Path = Vec<String>;

#[derive(Default)]
struct Module {
    file: String,
    defined: BTreeSet<String>,
    imports: BTreeMap<String, Path>,
    globs: Vec<Path>,
    /// What it imports for itself, and the paths in its code. A re-export alone is no use.
    used: BTreeSet<Path>,
    literals: Vec<String>,
}

/// The modules of a crate, without tests and comments.
#[derive(Default)]
pub struct Crate(BTreeMap<Path, Module>);

impl Crate {
    /// From files, each with its path from `src`.
    pub fn new(files: &[(impl AsRef<str>, impl AsRef<str>)]) -> Crate {
        let mut all = Crate::default();
        for (file, text) in files {
            let names = file.as_ref().trim_end_matches(".rs").split('/');
            let path = names.filter(|name| !matches!(*name, "mod" | "lib")).map(String::from);
            all.read(file.as_ref(), &path.collect(), text.as_ref().parse().unwrap());
        }
        all
    }

    /// Each file, with a name that it uses and the file that defines that name.
    pub fn uses(&self) -> impl Iterator<Item = (&str, &str, &str)> {
        self.0.iter().flat_map(move |(at, module)| {
            module.used.iter().filter_map(move |path| {
                let (file, name) = self.resolve(at, path, 0)?;
                Some((module.file.as_str(), name, file))
            })
        })
    }

    /// Each file, with a literal in it.
    pub fn literals(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0
            .values()
            .flat_map(|module| module.literals.iter().map(|text| (&*module.file, &**text)))
    }

    fn resolve(&self, at: &[String], path: &[String], depth: usize) -> Option<(&str, &str)> {
        let ((name, rest), module) = (path.split_first()?, self.0.get(at).filter(|_| depth < 16)?);
        let through = |start: &[String], rest| self.resolve(at, &[start, rest].concat(), depth + 1);
        let child = [at, &path[..1]].concat();
        match name.as_str() {
            "crate" => self.resolve(&[], rest, depth + 1),
            "self" => self.resolve(at, rest, depth + 1),
            "super" => self.resolve(at.split_last()?.1, rest, depth + 1),
            _ if !rest.is_empty() && self.0.contains_key(&child) => {
                self.resolve(&child, rest, depth + 1)
            }
            _ => (module.imports.get(name).filter(|target| target[0] != *name || target.len() > 1))
                .and_then(|target| through(target, rest))
                .or_else(|| Some((&*module.file, &**module.defined.get(name)?)))
                .or_else(|| {
                    let is_new = |glob: &&Path| glob[0] != *name;
                    module.globs.iter().filter(is_new).find_map(|glob| through(glob, path))
                }),
        }
    }

    fn read(&mut self, file: &str, at: &Path, stream: TokenStream) {
        self.0.entry(at.clone()).or_default().file = file.to_owned();
        let tokens: Vec<TokenTree> = stream.into_iter().collect();
        let words: Vec<String> = tokens.iter().map(word).collect();
        let word = |index: usize| words.get(index).map_or("", String::as_str);
        let until = |from: usize, ends: &[&str]| {
            (from..words.len()).find(|&i| ends.contains(&word(i))).unwrap_or(words.len())
        };
        let mut i = 0;
        while i < tokens.len() {
            let (module, before) = (self.0.get_mut(at).unwrap(), word(i.wrapping_sub(1)));
            match (&tokens[i], word(i)) {
                (TokenTree::Group(group), "[]")
                    if before == "#" || word(i.wrapping_sub(2)) == "#" =>
                {
                    match group.stream().to_string().replace(' ', "") {
                        text if text == "cfg(test)" => i = until(i, &[";", "{}"]),
                        text if text.starts_with("doc") => {}
                        _ => self.read(file, at, group.stream()),
                    }
                }
                (TokenTree::Group(group), "{}") if word(i.wrapping_sub(2)) == "mod" => {
                    self.read(file, &[at, &words[i - 1..i]].concat(), group.stream());
                }
                (TokenTree::Group(group), _) => self.read(file, at, group.stream()),
                (TokenTree::Literal(literal), _) => module.literals.push(literal.to_string()),
                (_, "use") if word(i + 1) != "<" => {
                    let end = until(i, &[";"]);
                    module.import(Vec::new(), &tokens[i + 1..end], matches!(before, "pub" | "()"));
                    i = end;
                }
                (TokenTree::Ident(_), name)
                    if name != "fn" && DEFINERS.contains(&before)
                        || word(i.wrapping_sub(2)) == "macro_rules" =>
                {
                    module.defined.insert(name.to_owned());
                }
                (TokenTree::Ident(_), name) if before != "." || word(i.wrapping_sub(2)) == "." => {
                    let mut path = vec![name.to_owned()];
                    while [word(i + 1), word(i + 2)] == [":", ":"]
                        && matches!(tokens.get(i + 3), Some(TokenTree::Ident(_)))
                    {
                        i += 3;
                        path.push(word(i).to_owned());
                    }
                    // A lone word in lower case is a variable, unless it is called.
                    let is_called = matches!(word(i + 1), "()" | "!");
                    if path.len() > 1 || is_called || name.starts_with(char::is_uppercase) {
                        module.used.insert(path);
                    }
                }
                _ => {}
            }
            i += 1;
        }
    }
}

const DEFINERS: [&str; 7] = ["struct", "enum", "trait", "type", "fn", "const", "static"];

impl Module {
    fn import(&mut self, mut path: Path, tree: &[TokenTree], is_public: bool) {
        let words: Vec<String> = tree.iter().map(word).collect();
        let names = words.iter().take_while(|word| *word != "as");
        let is_name = |name: &&String| !matches!(name.as_str(), ":" | "*" | "{}");
        path.extend(names.filter(is_name).cloned());
        match tree.last() {
            Some(TokenTree::Group(list)) => {
                let items: Vec<TokenTree> = list.stream().into_iter().collect();
                for item in items.split(|token| word(token) == ",") {
                    self.import(path.clone(), item, is_public);
                }
            }
            Some(TokenTree::Punct(_)) => self.globs.push(path),
            Some(last) => {
                path.pop_if(|name| name == "self");
                let name = Some(word(last)).filter(|name| name != "self").or(path.last().cloned());
                self.used.extend((!is_public).then(|| path.clone()));
                self.imports.insert(name.unwrap(), path);
            }
            None => {}
        }
    }
}

/// A token's text, or the brackets of a group.
fn word(token: &TokenTree) -> String {
    match token {
        TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => "{}".into(),
        TokenTree::Group(group) if group.delimiter() == Delimiter::Bracket => "[]".into(),
        TokenTree::Group(_) => "()".into(),
        other => other.to_string(),
    }
}
