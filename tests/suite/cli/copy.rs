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

#[tokio::test]
async fn every_command_works_on_shards() {
    let scratch = Scratch::with_weather().await;
    scratch.fails(1, "copy weather.zarr b --zarr-format 3", "sites/stations");
    assert!(!scratch.path("b").exists());
    std::fs::remove_dir_all(scratch.path("weather.zarr/sites")).unwrap();
    scratch.ok("copy weather.zarr b --chunks time=-1,lat=1 --shards lat=2");
    let grid = |line: &str| {
        let facts = scratch.json(&format!("info --json {line}"));
        json!([facts["zarr_format"], facts["chunks"], facts["shards"]])
    };
    assert_eq!(grid("b t2m"), json!([3, [2, 1, 4], [2, 2, 4]]));
    scratch.ok("copy b c --shards none --chunks -1,3,2");
    assert_eq!(grid("c t2m"), json!([3, [2, 3, 2], null]));
    scratch.ok("copy b d --zarr-format 2");
    assert_eq!(grid("d t2m"), json!([2, [2, 1, 4], null]));
    for store in ["b", "weather.zarr"] {
        scratch.ok(&format!("consolidate {store}"));
        let append = format!("put {store}/t2m day.npy --append time");
        assert_eq!(scratch.fails(0, &append, "now shorter"), "2:3\n");
        scratch.ok(&format!("put {store}/t2m day.npy --at 1,0,0"));
        scratch.ok(&format!("resize {store}/t2m 2,3,3"));
        assert!(scratch.ok(&format!("verify {store}")).contains("no errors"));
    }
    for line in ["cat @ t2m", "cat @ time", "view @ t2m -s time=0"] {
        let expected = scratch.ok(&line.replace('@', "weather.zarr")).replace("weather.zarr", "b");
        assert_eq!(scratch.ok(&line.replace('@', "b")), expected);
    }
    scratch.fails(2, "copy b x --chunks time=1,2", "no name");
    scratch.fails(2, "copy b x --shards=-2", "or -1");
    scratch.fails(2, "copy b x --zarr-format 4", "2 or 3");
    scratch.fails(1, "copy b x --chunks tim=1", "\"time\"");
}

#[cfg(unix)]
#[tokio::test]
async fn an_interrupted_export_leaves_no_file() {
    let scratch = Scratch::new();
    let builder = hyperslab::Array::builder([1_000_000_000], hyperslab::DataType::UInt8);
    // Its tiny chunks would take many minutes.
    builder.chunks([1]).create(scratch.place("a")).await.unwrap();
    std::fs::create_dir(scratch.path("out")).unwrap();
    let files = || std::fs::read_dir(scratch.path("out")).unwrap().count();
    for (signal, name) in [(libc::SIGINT, "a.npy"), (libc::SIGTERM, "a.npz")] {
        let copy = scratch.command(&format!("copy a out/{name} --memory 100KB")).spawn().unwrap();
        super::scratch::interrupt(copy, signal, async || files() > 0).await;
        assert_eq!(files(), 0);
    }
}

#[tokio::test]
async fn remedies_are_flags_and_commands() {
    let scratch = Scratch::with_weather().await;
    scratch.ok("copy day.npy a.npy");
    scratch.fails(1, "copy day.npy a.npy", "to replace it, add `--overwrite`");
    scratch.fails(1, "copy day.npy b.npy --zarr-format 3", "`--zarr-format` does not apply");
    scratch.fails(1, "copy day.npy b -o read_only=true", "with `-o read_only=true`");
    scratch.fails(1, "create c.npy --shape 2 --type u1", "a single file with `hyperslab copy`");
    scratch.fails(1, "resize a.npy 9", "to Zarr with `hyperslab copy`");
}
