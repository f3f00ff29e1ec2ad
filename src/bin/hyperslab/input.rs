//! Opens an npy file that may be a pipe or standard input.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;
use std::thread;

use anyhow::{Context, Result, ensure};
use hyperslab::{Array, Location};
use tempfile::{NamedTempFile, TempPath};
use tokio::sync::oneshot;

/// A stream of this length or more goes to a temporary file.
const SPOOL_BYTES: u64 = 64 << 20;

/// A pipe is taken in whole first, so that one which breaks changes nothing. The array may lie in the
/// temporary file, which is deleted when its path is dropped.
pub async fn open(file: &Path) -> Result<(Array, Option<TempPath>)> {
    let is_stdin = file == OsStr::new("-");
    let name = if is_stdin { "standard input".into() } else { file.display().to_string() };
    let taken = if is_stdin {
        ensure!(!io::stdin().is_terminal(), "standard input is a terminal; pipe an npy file to it");
        take_in(|| Ok(io::stdin())).await
    } else if file.metadata().is_ok_and(|file| !file.is_file() && !file.is_dir()) {
        let pipe = file.to_owned();
        take_in(|| File::open(pipe)).await
    } else {
        return Ok((Array::open(file).await?, None));
    };
    let (location, spool) = taken.with_context(|| format!("cannot take in {name}"))?;
    Ok((Array::open(location).await.context(name)?, spool))
}

async fn take_in<R: Read + Send + 'static>(
    open: impl FnOnce() -> io::Result<R> + Send + 'static,
) -> io::Result<(Location, Option<TempPath>)> {
    let (head, rest) = on_own_thread(|| {
        let (mut head, mut input) = (Vec::new(), open()?);
        input.by_ref().take(SPOOL_BYTES).read_to_end(&mut head)?;
        Ok((head, input))
    })
    .await?;
    if (head.len() as u64) < SPOOL_BYTES {
        return Ok((Location::from_bytes(head), None));
    }
    // The path stays here, so that cancelling deletes the file while the thread still waits.
    let (mut file, spool) = NamedTempFile::with_suffix(".npy")?.into_parts();
    on_own_thread(move || io::copy(&mut head.chain(rest), &mut file)).await?;
    Ok((Location::new(spool.as_os_str()), Some(spool)))
}

/// A pipe may be silent for ever, and the runtime would wait for its own threads at a signal.
async fn on_own_thread<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let (sender, outcome) = oneshot::channel();
    thread::Builder::new().spawn(move || _ = sender.send(work()))?;
    outcome.await.map_err(io::Error::other)?
}
