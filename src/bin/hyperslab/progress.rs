//! Signs of life on standard error. They show only on a terminal, and vanish when dropped.

use std::time::Duration;

use hyperslab::Progress;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

/// Quicker work gets no spinner, which would only flicker or disturb a pager.
const QUICK: Duration = Duration::from_millis(500);

/// A bar for `total` bytes.
pub fn bar(doing: &'static str, total: u64) -> ProgressBar {
    let template = "{msg} {wide_bar} {bytes} of {total_bytes}, {bytes_per_sec}, {eta} left";
    let bar = styled(doing, template);
    bar.set_length(total);
    show(&bar);
    bar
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
    let spinner = styled(doing, "{spinner} {msg}, {elapsed}");
    let later = spinner.downgrade();
    tokio::spawn(async move {
        tokio::time::sleep(QUICK).await;
        later.upgrade().iter().for_each(show);
    });
    spinner
}

fn styled(doing: &'static str, template: &str) -> ProgressBar {
    let bar = ProgressBar::hidden();
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| bar.style());
    bar.with_style(style).with_message(doing)
}

fn show(bar: &ProgressBar) {
    bar.set_draw_target(ProgressDrawTarget::stderr());
    if !bar.is_hidden() {
        bar.tick();
        bar.enable_steady_tick(Duration::from_millis(100));
    }
}
