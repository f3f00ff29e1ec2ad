//! Gives a process of its own to a test that changes what all threads share.

use std::process::Command;

const IS_CHILD: &str = "HYPERSLAB_TEST_OWN_PROCESS";

/// Runs the calling test alone in a child process, and returns `true` once it has passed there.
/// In that child it returns `false`, and the test goes on.
#[must_use]
pub fn ran_in_own_process() -> bool {
    if std::env::var_os(IS_CHILD).is_some() {
        return false;
    }
    // The harness names each test's thread after the test.
    let thread = std::thread::current();
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args([thread.name().unwrap(), "--exact", "--include-ignored"]).env(IS_CHILD, "1");
    let output = child.output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && printed.contains(" 1 passed"), "{printed}");
    true
}
