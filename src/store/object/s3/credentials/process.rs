//! Runs a profile's `credential_process`.

use std::process::{Command, Stdio};

use super::keys::{Issued, parse_json};
use crate::error::{Error, ErrorKind, Result};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Process {
    /// The program may tell profiles apart by the environment that it inherits.
    pub profile: String,
    program: String,
    arguments: Vec<String>,
}

impl Process {
    /// Splits a command as a shell would. No shell runs it.
    pub fn new(profile: &str, command: &str) -> Result<Process> {
        let command = if cfg!(windows) { command.replace('\\', r"\\") } else { command.to_owned() };
        let mut words = shlex::split(&command).unwrap_or_default().into_iter();
        let program = words
            .next()
            .ok_or_else(|| Error::invalid("its `credential_process` has an open quote"))?;
        Ok(Process { profile: profile.to_owned(), program, arguments: words.collect() })
    }

    /// Blocks until the program ends. It may ask the user for something, so it keeps standard error,
    /// which is not for a message either: it may hold a secret.
    pub fn run(&self) -> Result<Issued> {
        let mut command = Command::new(&self.program);
        // Standard input may be the data that is to be written.
        command.args(&self.arguments).stdin(stdin_if_terminal()).stderr(Stdio::inherit());
        let output = command.output();
        let output =
            output.map_err(|cause| Error::io(format_args!("run {}", self.program), &cause))?;
        if !output.status.success() {
            let message = format!("{} ended with {}", self.program, output.status);
            return Err(Error::new(ErrorKind::Io, message));
        }
        let document = parse_json(&String::from_utf8_lossy(&output.stdout))?;
        if document["Version"] != 1 {
            return Err(Error::unsupported("its output must have a `Version` of 1"));
        }
        Issued::from_json(&document, "SessionToken")
    }
}

fn stdin_if_terminal() -> Stdio {
    if std::io::IsTerminal::is_terminal(&std::io::stdin()) {
        Stdio::inherit()
    } else {
        Stdio::null()
    }
}
