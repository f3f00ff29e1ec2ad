//! Signs of life on standard error. They show only on a terminal, and vanish when dropped.

use std::time::Duration;

use hyperslab::Progress;
use indicatif::{ProgressBar, ProgressStyle};

/// A bar for `total` bytes.
pub fn bar(doing: &'static str, total: u64) -> ProgressBar {
    let template = "{msg} {wide_bar} {bytes} of {total_bytes}, {bytes_per_sec}, {eta} left";
    start(ProgressBar::new(total), doing, template)
}

/// Moves the bar as the library reports. It does not keep the bar on the screen.
pub fn follower(bar: &ProgressBar) -> impl Fn(Progress) + Send + Sync + use<> {
    let bar = bar.downgrade();
    move |progress| {
        if let Some(bar) = bar.upgrade() {
            bar.update(|state| state.set_len(progress.total()));
            bar.set_position(progress.done());
        }
    }
}

/// A spinner, for work of unknown size.
pub fn spinner(doing: &'static str) -> ProgressBar {
    start(ProgressBar::new_spinner(), doing, "{spinner} {msg}, {elapsed}")
}

fn start(bar: ProgressBar, doing: &'static str, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| bar.style());
    let bar = bar.with_style(style).with_message(doing);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    bar
}
