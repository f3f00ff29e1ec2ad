//! Callers wait for descriptors, whatever the limit on open files and the number of threads are.

use std::process::Command;
use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use futures::future::join_all;
use hyperslab::{Array, Compressor, DataType, Engine, Location};

use super::support::{counting, rows};

/// The threads of the child, and the URL of an array.
const JOB: &str = "HYPERSLAB_TEST_OPEN_FILES";

/// Serves a folder slowly enough that requests pile up.
async fn serve(folder: std::path::PathBuf) -> String {
    let file = async |State(folder): State<std::path::PathBuf>, Path(key): Path<String>| {
        tokio::time::sleep(Duration::from_millis(5)).await;
        std::fs::read(folder.join(key)).map_err(|_| StatusCode::NOT_FOUND)
    };
    let app = axum::Router::new().route("/{*key}", axum::routing::get(file)).with_state(folder);
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, app).await });
    url
}

async fn work(threads: usize, url: &str) {
    let engine = Engine::builder().threads(threads).build().unwrap();
    let folder = tempfile::tempdir().unwrap();
    let at = |name: String| Location::from(folder.path().join(name)).with_engine(engine.clone());
    let write = async |number: u32| {
        let dest = at(format!("{number}")).with_option("fsync", number.is_multiple_of(4));
        let builder = Array::builder([100, 4], DataType::UInt32).chunks([1, 4]);
        let array = builder.compressor(Compressor::none()).create(dest).await.unwrap();
        array.write(.., counting([100, 4], number)).await.unwrap();
        if number < 4 {
            array.write((.., 0), array.read((.., 0)).await.unwrap()).await.unwrap();
        }
        assert_eq!(array.read(..).await.unwrap(), counting([100, 4], number));
    };
    // Each location has connections of its own, which stay open.
    let remote = || Location::new(url).with_engine(engine.clone()).with_option("retry_seconds", 0);
    let download = async {
        let mut kept = Vec::new();
        for _ in 0..4 {
            let array = Array::open(remote()).await.unwrap();
            assert_eq!(array.read(..).await.unwrap(), counting([100, 4], 0));
            kept.push(array);
        }
        let source = hyperslab::open(remote()).await.unwrap();
        hyperslab::copy(source, at("copy".into())).run().await.unwrap();
        Array::open(at("copy".into())).await.unwrap().read(..).await.unwrap()
    };
    assert_eq!(tokio::join!(join_all((0..32).map(write)), download).1, counting([100, 4], 0));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn writes_and_copies_succeed_at_any_limit() {
    if let Ok(job) = std::env::var(JOB) {
        let (threads, url) = job.split_once(' ').unwrap();
        return work(threads.parse().unwrap(), url).await;
    }
    let folder = tempfile::tempdir().unwrap();
    rows(folder.path().join("a"), 100, 4).await;
    let (url, test) = (serve(folder.path().into()).await, std::thread::current());
    for (limit, threads) in [64, 140, 256, 1024].into_iter().flat_map(|n| [(n, 2), (n, 64)]) {
        let mut child = Command::new("sh");
        child.args(["-c", &format!("ulimit -n {limit} && exec \"$@\""), "sh"]);
        child.arg(std::env::current_exe().unwrap()).args([test.name().unwrap(), "--exact"]);
        let output = child.env(JOB, format!("{threads} {url}/a")).output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        assert!(printed.contains(" 1 passed"), "{limit} files, {threads} threads: {printed}");
    }
}
