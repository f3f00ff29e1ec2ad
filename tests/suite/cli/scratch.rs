//! A folder with a small dataset, and the binary run in it.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use hyperslab::{Array, DataType, Group, Location, Slab, TimeUnit};
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_hyperslab");

/// Text that would clear the screen, ring the bell and run backwards.
pub const HOSTILE: &str = "a\x1b[2J\x07\r\u{9b}\u{202e}\u{2066}z";

pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Scratch {
        Scratch(tempfile::tempdir().unwrap())
    }

    /// With `weather.zarr` and `day.npy`, which the documentation's examples use.
    pub async fn with_weather() -> Scratch {
        let scratch = Scratch::new();
        let group = Group::create(scratch.place("weather.zarr")).await.unwrap();
        group.update_attributes([("title", "Two days in March")]).await.unwrap();

        let mut t2m: Vec<f32> = (0..24_u8).map(|i| 270.0 + f32::from(i) / 2.0).collect();
        t2m[5] = f32::NAN;
        let days = Slab::from_times(
            DataType::DateTime(TimeUnit::Day.into()),
            [2],
            [Some(19_783), Some(19_784)],
        );
        let names = Slab::from_strings([2], ["Oslo", "Tromsø"])
            .unwrap()
            .cast(DataType::FixedString(8))
            .unwrap();
        let places = Slab::from_vec([2, 2], vec![59.9_f32, 10.7, 69.6, 18.9]).unwrap();
        let station = "[('name', '<U8'), ('at', '<f4', (2,))]".parse().unwrap();
        let stations = Slab::from_fields(station, [2], [("name", names), ("at", places)]);
        for (path, slab, chunks, names) in [
            ("t2m", Slab::from_vec([2, 3, 4], t2m), &[1, 3, 4][..], &["time", "lat", "lon"][..]),
            ("time", days, &[2], &["time"]),
            ("sites/stations", stations, &[2], &["site"]),
        ] {
            let slab = slab.unwrap();
            let array = Array::builder(slab.shape(), slab.data_type().clone()).chunks(chunks);
            let array =
                array.dimension_names(names.iter().copied()).create_in(&group, path).await.unwrap();
            array.write(.., slab).await.unwrap();
        }
        group.array("t2m").await.unwrap().update_attributes([("units", "K")]).await.unwrap();
        scratch.npy("day.npy", Slab::from_vec([1, 3, 4], vec![280.0_f32; 12]).unwrap());
        scratch
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    pub fn place(&self, name: &str) -> Location {
        Location::new(self.path(name)).with_option("fsync", false)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn npy(&self, name: &str, slab: Slab) {
        self.write(name, slab.to_npy().unwrap());
    }

    pub async fn read(&self, name: &str) -> Slab {
        Array::open(self.place(name)).await.unwrap().read(..).await.unwrap()
    }

    /// The binary with these arguments, split as a shell would.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(BINARY);
        command.args(shlex::split(line).unwrap()).current_dir(self.path("")).env_clear();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, line: &str, input: &[u8]) -> Output {
        let mut child = self.command(line).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).unwrap();
        child.wait_with_output().unwrap()
    }

    /// What a command prints that succeeds without a word on standard error.
    #[track_caller]
    pub fn bytes(&self, line: &str) -> Vec<u8> {
        let output = self.run(line, b"");
        assert!(output.status.success() && output.stderr.is_empty(), "{line}: {output:?}");
        output.stdout
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        String::from_utf8(self.bytes(line)).unwrap()
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> serde_json::Value {
        serde_json::from_str(&self.ok(line)).unwrap()
    }

    /// Checks a command's exit status and complaint, and gives what it printed.
    #[track_caller]
    pub fn fails(&self, status: i32, line: &str, complaint: &str) -> String {
        let output = self.run(line, b"");
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.code() == Some(status) && said.contains(complaint),
            "{line}: {}: {said}",
            output.status
        );
        assert_harmless(&said);
        String::from_utf8(output.stdout).unwrap()
    }
}

/// Sends a command a signal as soon as it `is_under_way`, and gives what it said until it died of it.
#[cfg(unix)]
pub async fn interrupt(
    mut child: std::process::Child,
    signal: i32,
    is_under_way: impl AsyncFn() -> bool,
) -> String {
    use std::os::unix::process::ExitStatusExt;
    let _kept_open = child.stdin.take();
    while !is_under_way().await {
        assert!(child.try_wait().unwrap().is_none());
        tokio::time::sleep(std::time::Duration::from_millis(5)).await;
    }
    let kill = format!("kill -{signal} {}", child.id());
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.signal(), Some(signal), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[track_caller]
pub fn assert_harmless(text: &str) {
    assert!(!text.contains(['\x1b', '\x07', '\r', '\u{9b}', '\u{202e}', '\u{2066}']), "{text:?}");
}
