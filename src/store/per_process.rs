//! Global state that a forked child does not share with its parent.

use std::sync::OnceLock;

/// One value for each process. A child has none of its parent's threads, and may find their locks
/// held, so it appends a value of its own and never touches the others.
pub(crate) struct PerProcess<T>(OnceLock<Box<(u32, T, PerProcess<T>)>>);

impl<T> PerProcess<T> {
    pub const fn new() -> PerProcess<T> {
        PerProcess(OnceLock::new())
    }

    pub fn get_or_init(&self, make: impl Fn() -> T) -> &T {
        let process = std::process::id();
        let (owner, value, next) =
            &**self.0.get_or_init(|| Box::new((process, make(), Self::new())));
        if *owner == process { value } else { next.get_or_init(make) }
    }
}
