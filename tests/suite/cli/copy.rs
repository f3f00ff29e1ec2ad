//! `copy`.

use serde_json::json;

use super::scratch::Scratch;

#[tokio::test]
async fn parts_rechunk_and_recompress_and_resume_fills_gaps() {
    let scratch = Scratch::with_weather().await;
    let line = "copy weather.zarr b --chunks 2,1,1 --compressor zstd:5 --memory 1MiB";
    let original = scratch.read("weather.zarr/t2m").await;
    for k in 1..=3 {
        scratch.ok(&format!("{line} --part {k}/3"));
        assert_eq!(scratch.read("b/t2m").await == original, k == 3);
    }
    let facts = scratch.json("info --json b t2m");
    assert_eq!((&facts["chunks"], &facts["codecs"][0]["level"]), (&json!([2, 1, 1]), &json!(5)));
    std::fs::remove_file(scratch.path("b/t2m/0.2.2")).unwrap();
    scratch.ok(&format!("{line} --resume"));
    assert_eq!(scratch.read("b/t2m").await, original);
}

#[tokio::test]
async fn the_extension_picks_the_format_and_nothing_is_lost_unasked() {
    let scratch = Scratch::with_weather().await;
    scratch.ok("copy weather.zarr/t2m a.npy");
    scratch.ok("copy a.npy a.zarr");
    scratch.fails(1, "copy day.npy a.zarr", "overwrite");
    scratch.fails(1, "copy a.zarr ./a.zarr/ --overwrite", "source");
    assert_eq!(scratch.read("a.zarr").await, scratch.read("weather.zarr/t2m").await);
    scratch.ok("copy day.npy a.zarr --overwrite");
    assert_eq!(scratch.read("a.zarr").await, scratch.read("day.npy").await);
}

#[tokio::test]
async fn each_side_has_its_own_options() {
    let scratch = Scratch::with_weather().await;
    scratch.ok("copy day.npy a --source-option read_only=true");
    scratch.fails(1, "copy day.npy b --dest-option read_only=true", "read");
    scratch.fails(1, "copy day.npy b -o read_only=true", "read");
    scratch.ok("copy day.npy b -o read_only=true --dest-option read_only=false");
}
