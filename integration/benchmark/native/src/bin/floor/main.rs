//! The floor: fetches and decodes a workload's bytes with the stock libraries, and does nothing
//! else. It is told which bytes to take, and leaves each chunk in its stored order.

mod codec;
mod http;

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::FileExt;

use benchmark_native::protocol::{Job, Result};
use benchmark_native::{cores, in_threads};
use codec::{Codec, Contexts};
use memmap2::{Mmap, MmapMut};

/// What follows the place in an object's path or URL, and the start and length of the decoded
/// bytes that are needed from it.
type Piece = (String, usize, usize);

struct Floor {
    codec: Codec,
    pieces: Vec<Piece>,
    threads: usize,
}

#[derive(Default)]
struct Scratch {
    stored: Vec<u8>,
    decoded: Vec<u8>,
    contexts: Contexts,
    client: http::Client,
}

fn main() -> Result<()> {
    let job = Job::from_stdin()?;
    let threads = job.get::<Option<usize>>("requests")?.unwrap_or_else(cores);
    let floor = Floor { codec: Codec::new(&job)?, pieces: job.get("pieces")?, threads };
    let own = |place: &str| Ok(place.to_owned());
    if job.get::<String>("action")? == "write" {
        let (chunks, fsync) = (floor.read(&job.get::<String>("original")?)?, job.get("fsync")?);
        job.run(own, |place| floor.write(&place, &chunks, fsync).map(|()| Vec::<MmapMut>::new()))
    } else if job.get("whole")? {
        job.run(own, |place| Ok(vec![floor.read(&place)?]))
    } else {
        job.run(own, |place| floor.touch(&place).map(|()| Vec::<MmapMut>::new()))
    }
}

impl Floor {
    /// Decodes the pieces, one after another, into a fresh buffer.
    fn read(&self, place: &str) -> Result<MmapMut> {
        let mut output = MmapMut::map_anon(self.pieces.iter().map(|(_, _, len)| len).sum())?;
        #[cfg(target_os = "linux")]
        let _ = output.advise(memmap2::Advice::HugePage);
        let mut rest = &mut output[..];
        let parts = self.pieces.iter().map_while(|p| Some((p, rest.split_off_mut(..p.2)?)));
        in_threads(parts, self.threads, |scratch: &mut Scratch, ((key, start, _), out)| {
            let name = format!("{place}{key}");
            if name.starts_with("http://") {
                scratch.client.get(&name, &mut scratch.stored)?;
            } else if self.codec.is_raw() {
                return Ok(File::open(name)?.read_exact_at(out, *start as u64)?);
            } else {
                scratch.stored.clear();
                File::open(name)?.read_to_end(&mut scratch.stored)?;
            }
            self.codec.decode(&scratch.stored, *start, out, &mut scratch.contexts)
        })?;
        Ok(output)
    }

    /// Decodes parts of local chunks into scratch. Mapped, a file is read only where it is needed.
    fn touch(&self, place: &str) -> Result<()> {
        in_threads(
            self.pieces.iter(),
            self.threads,
            |scratch: &mut Scratch, (key, start, len)| {
                // SAFETY: nothing changes the benchmark's data while it runs.
                let stored = unsafe { Mmap::map(&File::open(format!("{place}{key}"))?)? };
                scratch.decoded.resize(scratch.decoded.len().max(*len), 0);
                self.codec.decode(
                    &stored,
                    *start,
                    &mut scratch.decoded[..*len],
                    &mut scratch.contexts,
                )
            },
        )?;
        Ok(())
    }

    /// Encodes chunks that are already cut out. On disk, each goes to a file that is then renamed.
    fn write(&self, place: &str, chunks: &[u8], fsync: bool) -> Result<()> {
        let chunks = self.pieces.iter().zip(chunks.chunks(self.codec.chunk_bytes));
        in_threads(chunks, self.threads, |scratch: &mut Scratch, ((key, ..), chunk)| {
            let content = self.codec.encode(chunk, &mut scratch.stored, &mut scratch.contexts)?;
            if place.starts_with("http://") {
                return scratch.client.put(&format!("{place}{key}"), content);
            }
            let temporary = format!("{place}{key}.partial");
            let mut file = File::create(&temporary)?;
            file.write_all(content)?;
            if fsync {
                file.sync_data()?;
            }
            Ok(fs::rename(temporary, format!("{place}{key}"))?)
        })?;
        if fsync {
            File::open(place)?.sync_all()?;
        }
        Ok(())
    }
}
