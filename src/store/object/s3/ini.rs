//! Reads AWS's config and credentials files as boto3 does, with the rules of Python's `configparser`.
//!
//! The INI crates differ in what an indented line means, and so give one profile another's keys.

use indexmap::IndexMap;

/// The values of one section, by their names in lower case.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Section(IndexMap<String, String>);

impl Section {
    /// A value that is not empty.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// A value among those that are indented beneath a line such as `s3 =`.
    pub fn nested(&self, block: &str, name: &str) -> Option<&str> {
        let pairs =
            self.get(block)?.strip_prefix('\n')?.lines().filter_map(|line| line.split_once('='));
        let (_, value) = pairs.rev().find(|(found, _)| found.trim() == name)?;
        Some(value.trim()).filter(|value| !value.is_empty())
    }

    /// This section with the values of another laid over it.
    pub fn with(mut self, other: &Section) -> Section {
        let given = other.0.iter().filter(|(_, value)| !value.is_empty());
        self.0.extend(given.map(|(name, value)| (name.clone(), value.clone())));
        self
    }
}

#[derive(Default)]
pub(super) struct Ini(Vec<(String, Section)>);

impl Ini {
    /// The error is the number of a malformed line. The line itself may hold a secret.
    pub fn parse(text: &str) -> Result<Ini, usize> {
        let mut sections: Vec<(String, Section)> = Vec::new();
        // The latest name and its indent. A line that is indented further continues its value.
        let mut latest: Option<(String, usize)> = None;
        for (number, line) in (1_usize..).zip(text.trim_start_matches('\u{feff}').lines()) {
            let (content, indent) =
                (line.trim(), line.chars().take_while(|c| c.is_whitespace()).count());
            if content.is_empty() || content.starts_with(['#', ';']) {
                continue;
            }
            let values = sections.last_mut().map(|(_, section)| &mut section.0);
            if let Some((name, _)) = latest.as_ref().filter(|(_, outer)| indent > *outer) {
                values
                    .and_then(|values| values.get_mut(name))
                    .ok_or(number)?
                    .extend(["\n", content]);
            } else if let Some((title, _)) =
                content.strip_prefix('[').and_then(|rest| rest.rsplit_once(']'))
            {
                sections.push((title.trim().to_owned(), Section::default()));
                latest = None;
            } else {
                let (name, value) = content.split_once(['=', ':']).ok_or(number)?;
                let name = name.trim_end().to_lowercase();
                values.ok_or(number)?.insert(name.clone(), value.trim_start().to_owned());
                latest = Some((name, indent));
            }
        }
        Ok(Ini(sections))
    }

    /// The section `[title]`.
    pub fn titled(&self, title: &str) -> Option<Section> {
        self.find(|found| found == title)
    }

    /// The section `[kind name]`, whose name may be quoted as in a shell.
    pub fn named(&self, kind: &str, name: &str) -> Option<Section> {
        self.find(|title| {
            title.split_once(char::is_whitespace).is_some_and(|(first, rest)| {
                first == kind
                    && (rest == name || shlex::split(rest).is_some_and(|words| words == [name]))
            })
        })
    }

    /// `[DEFAULT]`, in capitals, gives its values to every section.
    fn find(&self, is_wanted: impl Fn(&str) -> bool) -> Option<Section> {
        let (_, own) = self.0.iter().find(|(title, _)| is_wanted(title))?;
        let common = self.0.iter().filter(|(title, _)| title == "DEFAULT");
        Some(common.fold(Section::default(), |all, (_, section)| all.with(section)).with(own))
    }
}
