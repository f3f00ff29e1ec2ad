//! Damage is found on every way of reading, even of a single item.

use super::*;

/// The result of reading one item of a chunk of rank 1, in each of the ways.
fn read_item(metadata: &ArrayMetadata, stored: &[u8], index: usize) -> [Result<Slab>; 5] {
    let (pipeline, part) =
        (Pipeline::new(metadata).unwrap(), ChunkSelection::Points([(index, 0)].into()));
    WAYS.map(|way| {
        let output = Output::new(metadata.descr.data_type.clone(), vec![], 1, None)?;
        way.read(&pipeline, stored, &part, &output)?;
        Ok(output.finish().unwrap())
    })
}

fn assert_refused(metadata: &ArrayMetadata, stored: &[u8], index: usize, words: &str) {
    for result in read_item(metadata, stored, index) {
        let error = result.unwrap_err();
        assert!(error.kind() == ErrorKind::Corrupt && error.to_string().contains(words), "{error}");
    }
}

fn frame_of(len: usize) -> Vec<u8> {
    let (bytes, mut frame) = ((0..len).map(|i| (i / 9) as u8).collect::<Vec<_>>(), Vec::new());
    blosc::encode(&bytes, 2, &BloscSettings::default(), &mut frame).unwrap();
    frame
}

#[test]
fn a_chunk_of_the_wrong_size_is_refused() {
    let raw = metadata(&[300_000], json!("<u2"), &[]);
    for len in [0, 599_998, 600_002] {
        assert_refused(&raw, &vec![0; len], 0, &format!("has {len} bytes"));
    }
    let blosc = metadata(&[300_000], json!("<u2"), &[blosc_codec("lz4", 1, 5, 0)]);
    assert_refused(&blosc, &frame_of(599_998), 0, "decodes to 599998 bytes");
    let frame = frame_of(600_000);
    assert_refused(&blosc, &frame[..frame.len() - 1], 0, "truncated");
    assert_refused(&blosc, &[], 0, "too few for its header");
}

#[test]
fn a_git_lfs_pointer_is_named() {
    let pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n";
    for codecs in [&[][..], &[blosc_codec("lz4", 1, 5, 0)], &[json!({"id": "gzip"})]] {
        for data_type in ["<u2", "text"] {
            assert_refused(&metadata(&[6], json!(data_type), codecs), pointer, 0, "Git LFS");
        }
    }
}

#[test]
fn a_boolean_is_checked_only_if_it_is_selected() {
    let booleans = metadata(&[3], json!("|b1"), &[]);
    assert_refused(&booleans, &[0, 1, 2], 2, "boolean");
    assert_eq!(
        read_item(&booleans, &[0, 1, 2], 1).map(Result::unwrap),
        [true; 5].map(Slab::scalar)
    );
}

#[test]
fn damaged_vlen_framing_is_refused() {
    let text = metadata(&[2], json!("text"), &[]);
    let good = b"\x02\0\0\0\x01\0\0\0a\x02\0\0\0bc";
    assert_refused(&text, &good[..3], 0, "too short");
    assert_refused(&text, &good[..9], 0, "truncated in item 1");
    assert_refused(&text, &good[..14], 0, "truncated in item 1");
    assert_refused(&text, &[&[3], &good[1..]].concat(), 0, "counts 3 items");
    assert_refused(&text, &[&good[..], b"zz"].concat(), 0, "2 bytes follow");

    let not_text = [&good[..14], &[0xff]].concat();
    assert_refused(&text, &not_text, 1, "UTF-8");
    for slab in read_item(&text, &not_text, 0) {
        assert_eq!(slab.unwrap().item(0), b"a");
    }
}

#[test]
fn an_output_with_a_gap_does_not_finish() {
    let pipeline = Pipeline::new(&metadata(&[2], json!("|u1"), &[])).unwrap();
    let output = Output::new(DataType::UInt8, vec![3], 1, None).unwrap();
    pipeline.fill(&output.claim(0, ChunkSelection::whole(&[2])).unwrap()).unwrap();
    assert!(output.finish().unwrap_err().to_string().contains("2 items in place of 3"));
}

#[test]
fn a_repeated_part_cannot_stand_in_for_another() {
    let pipeline = Pipeline::new(&metadata(&[2], json!("|u1"), &[])).unwrap();
    let (output, part) =
        (Output::new(DataType::UInt8, vec![4], 2, None).unwrap(), ChunkSelection::whole(&[2]));
    let claim = output.claim(0, part.clone()).unwrap();
    assert!(output.claim(0, part.clone()).is_none());
    pipeline.fill(&claim).unwrap();
    drop(claim);
    assert!(output.claim(0, part).is_none());
    assert!(output.finish().unwrap_err().to_string().contains("2 items in place of 4"));
}

#[test]
fn a_part_that_was_left_half_written_is_written_anew() {
    let pipeline = Pipeline::new(&metadata(&[2], json!("|u1"), &[])).unwrap();
    let (output, part) =
        (Output::new(DataType::UInt8, vec![2], 1, None).unwrap(), ChunkSelection::whole(&[2]));
    let Ok(Fragments::Ready(halves)) = pipeline.fragments(&part, &[], 2, 0, 1) else { panic!() };
    for _ in 0..2 {
        let claim = output.claim(0, part.clone()).unwrap();
        pipeline.read_fragment(&halves[0], &vec![1_u8, 2], &claim).unwrap();
    }
    pipeline.read(&vec![3_u8, 4], &output.claim(0, part).unwrap()).unwrap();
    assert_eq!(output.finish().unwrap().as_bytes(), [3, 4]);
}
