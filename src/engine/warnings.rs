//! Tells the user of a danger that does not stop the work.

use std::fmt::Display;
use std::io::Write;
use std::sync::OnceLock;

type Handler = Box<dyn Fn(&str) + Send + Sync>;

static HANDLER: OnceLock<Handler> = OnceLock::new();

/// Has `handler` called with each warning, such as that a service ignores the conditions of writes.
///
/// Warnings are also logged as `tracing` events, so a program that shows those needs no handler.
/// The handler may be called on any thread, and must not block. A process has one, and later calls
/// change nothing.
///
/// ```
/// hyperslab::on_warning(|message| eprintln!("warning: {message}"));
/// ```
pub fn on_warning(handler: impl Fn(&str) + Send + Sync + 'static) {
    _ = HANDLER.set(Box::new(handler));
}

/// For a warning that somebody must see. With no handler, it goes to standard error.
pub(crate) fn warn_aloud(message: &impl Display) {
    warn(message);
    if HANDLER.get().is_none() {
        _ = writeln!(std::io::stderr(), "hyperslab: {message}");
    }
}

pub(super) fn warn(message: &impl Display) {
    tracing::warn!("{message}");
    if let Some(handler) = HANDLER.get() {
        handler(&message.to_string());
    }
}
