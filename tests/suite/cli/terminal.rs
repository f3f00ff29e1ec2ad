//! What differs on a terminal.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::Read;
use std::os::fd::FromRawFd;
use std::process::Command;
use std::ptr::null_mut;

use hyperslab::{Array, DataType, Slab};

use super::scratch::Scratch;

/// What a command writes to a terminal of 24 by 60. `is_stderr` says which stream goes there.
fn shown(scratch: &Scratch, line: &str, is_stderr: bool) -> String {
    on_terminal(scratch.command(line), is_stderr)
}

fn on_terminal(mut command: Command, is_stderr: bool) -> String {
    let (mut near, mut far) = (0, 0);
    let mut size = libc::winsize { ws_row: 24, ws_col: 60, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: the pointers are valid or null, which `openpty` allows, and on success it gives two
    // new descriptors that nothing else owns.
    let (mut near, far) = unsafe {
        assert_eq!(
            libc::openpty(&raw mut near, &raw mut far, null_mut(), null_mut(), &raw mut size),
            0
        );
        (File::from_raw_fd(near), File::from_raw_fd(far))
    };
    // Unlike these clones, the originals would stay open in the children of other tests.
    let clone = far.try_clone().unwrap();
    near = near.try_clone().unwrap();
    drop(far);
    if is_stderr {
        command.stderr(clone)
    } else {
        command.stdout(clone)
    };
    let mut child = command.envs([("TERM", "xterm"), ("COLORTERM", "truecolor")]).spawn().unwrap();
    drop(command);
    let mut bytes = Vec::new();
    // Linux reports the end of a terminal as an error.
    let _ = near.read_to_end(&mut bytes);
    child.wait().unwrap();
    String::from_utf8(bytes).unwrap().replace("\r\n", "\n")
}

#[tokio::test]
async fn a_large_array_is_shortened_and_only_its_corners_are_read() {
    let scratch = Scratch::new();
    let array = Array::builder([7, 1000], DataType::Int32).chunks([7, 100]);
    let array = array.create(scratch.place("a")).await.unwrap();
    array.write(.., Slab::from_vec([7, 1000], (0..7000).collect()).unwrap()).await.unwrap();
    scratch.write("a/0.5", "bad");
    let expected = "\
[[   0    1    2 ...  997  998  999]
 [1000 1001 1002 ... 1997 1998 1999]
 [2000 2001 2002 ... 2997 2998 2999]
 ...
 [4000 4001 4002 ... 4997 4998 4999]
 [5000 5001 5002 ... 5997 5998 5999]
 [6000 6001 6002 ... 6997 6998 6999]]
shortened from shape [7, 1000]";
    let text = shown(&scratch, "cat a", false);
    assert!(text.starts_with(expected), "{text}");
    assert!(shown(&scratch, "cat a -s 0,:300", false).lines().all(|line| line.len() <= 60));
    assert_eq!(shown(&scratch, "cat a -f raw", false), "");
}

#[tokio::test]
async fn a_terminal_and_a_pipe_get_the_same_values() {
    let scratch = Scratch::with_weather().await;
    for select in [
        "",
        "-1",
        "1,2,3",
        "...,-3::2",
        "[1, -2],...,[3,0,3],",
        "1, lon=1:99:2",
        "lat=[2], time=-9:",
        ":,::99",
    ] {
        let line = format!("cat weather.zarr t2m -s '{select}'");
        let (terminal, pipe) =
            (shown(&scratch, &line, false).replace(['[', ']'], ""), scratch.ok(&line));
        assert!(terminal.split_whitespace().eq(pipe.split_whitespace()), "{select}: {terminal}");
    }
}

#[tokio::test]
async fn view_has_colours_and_copy_a_progress_bar() {
    let scratch = Scratch::with_weather().await;
    let picture = shown(&scratch, "view weather.zarr t2m -s 0", false);
    assert!(
        picture.contains("\x1b[48;2;160;160;160m▀") && picture.ends_with(" missing\n"),
        "{picture}"
    );
    assert!(shown(&scratch, "copy weather.zarr b", true).contains("copying"));
}

#[tokio::test]
async fn a_terminal_is_told_of_labels_and_decoding_where_they_apply() {
    let scratch = Scratch::new().and_era5().await;
    let hints = |line: &str| {
        let (mut shell, binary) = (Command::new("sh"), super::scratch::BINARY);
        shell.args(["-c", &format!("{binary} {line} 2>&1")]).current_dir(scratch.path(""));
        let said = on_terminal(shell, false);
        ["--where 'lat=", "--decode"].map(|flag| said.contains(flag))
    };
    assert_eq!(hints("cat era5.zarr t2m -s lat=1"), [true, true]);
    assert_eq!(hints("view era5.zarr t2m -s lat=1 --decode"), [true, false]);
    assert_eq!(hints("cat era5.zarr t2m --where lat=48"), [false, true]);
    assert_eq!(hints("cat era5.zarr lat"), [false, false]);
    assert_eq!(scratch.ok("cat era5.zarr t2m -s 0,0,0"), "0\n");
}
