//! `view` into a pipe and a file.

use std::io::Cursor;

use hyperslab::{Array, DataType, Slab};

use super::scratch::Scratch;

/// The PNG's rows of pixels.
fn pixels(scratch: &Scratch, line: &str) -> Vec<Vec<[u8; 3]>> {
    assert_eq!(scratch.ok(&format!("{line} --out a.png")), "");
    let file = Cursor::new(std::fs::read(scratch.path("a.png")).unwrap());
    let mut reader = png::Decoder::new(file).read_info().unwrap();
    let mut bytes = vec![0; reader.output_buffer_size().unwrap()];
    let frame = reader.next_frame(&mut bytes).unwrap();
    bytes.chunks(frame.line_size).map(|row| row.as_chunks().0.to_vec()).collect()
}

#[tokio::test]
async fn the_range_leaves_out_missing_values() {
    let scratch = Scratch::new();
    let array = Array::builder([2, 3], DataType::Float32).fill_value(-9999.0_f32);
    let array =
        array.attributes([("missing_value", 1e20)]).create(scratch.place("a")).await.unwrap();
    let values = vec![-1.5_f32, f32::NAN, 7.25, 1e20, -9999.0, f32::INFINITY];
    array.write(.., Slab::from_vec([2, 3], values).unwrap()).await.unwrap();

    let rows = pixels(&scratch, "view a");
    let at = |row: usize, column: usize| rows[128 + 256 * row][128 + 256 * column];
    let viridis = |level| colorous::VIRIDIS.eval_continuous(level).into_array();
    assert_eq!([at(0, 0), at(0, 2)], [viridis(0.0), viridis(1.0)]);
    assert_eq!([at(0, 1), at(1, 0), at(1, 1), at(1, 2)], [[160; 3]; 4]);

    let text = scratch.ok("view a");
    assert!(text.starts_with("a  2 x 3\n........        @@@@@@@@\n"), "{text}");
    assert!(text.contains("\n-1.5 ..") && text.ends_with("@ 7.25   blank: missing\n"), "{text}");
    assert!(scratch.ok("view a -s 1:").ends_with(" \nblank: missing\n"));
}

#[tokio::test]
async fn a_huge_slice_is_sampled() {
    let scratch = Scratch::new();
    let array = Array::builder([10, 1_000_000_000_000_i64], DataType::UInt8).chunks([10, 1000]);
    array.create(scratch.place("a")).await.unwrap();
    assert_eq!(pixels(&scratch, "view a")[0].len(), 2048 + 32);
    assert!(scratch.ok("view a").starts_with("a  10 x 1000000000000, sampled to 4 x 80\n"));
}

#[tokio::test]
async fn what_cannot_be_drawn_is_refused() {
    let scratch = Scratch::with_weather().await;
    scratch.fails(1, "view weather.zarr t2m", "--select '0,:,:'");
    scratch.fails(1, "view weather.zarr t2m -s 0,0:0", "nothing to draw");
    scratch.fails(1, "view weather.zarr time", "cannot be drawn");
    assert!(scratch.ok("view day.npy").starts_with("day.npy  3 x 4\n"));
}
