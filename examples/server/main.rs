//! A small data service: slices of arrays over HTTP, as npy or JSON. See `docs/services.md`.
//!
//! ```sh
//! cargo run --release --example server -- era5.zarr --memory 256 --cache 64
//! curl 'http://127.0.0.1:8000/arrays/t2m?select=0,100:200&format=npy' -o t2m.npy
//! curl 'http://127.0.0.1:8000/dataset/t2m?time=2024-01-02&lat=48.1&lon=10..12'
//! ```

mod reply;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, Query, State};
use axum::response::Response;
use axum::routing::get;
use axum::{Json, Router};
use clap::Parser;
use hyperslab::{
    Array, DataType, Dataset, Engine, Error, ErrorKind, LabeledSlab, Labels, Location, Node,
    Result, Selection,
};
use serde_json::{Value, json};

use reply::{Failure, Format, Replies};

/// Serves the arrays at a path or URL.
#[derive(Parser)]
struct Options {
    /// A Zarr array or group, or a single file such as npy or safetensors.
    source: String,
    /// The address to listen on. Port 0 picks a free one.
    #[arg(long, default_value = "127.0.0.1:8000")]
    listen: SocketAddr,
    /// The memory for reads and replies in flight. Further requests wait.
    #[arg(long, value_name = "MIB", default_value_t = 1024)]
    memory: u32,
    /// The memory that one request may need. Larger ones are refused.
    #[arg(long, value_name = "MIB", default_value_t = 64)]
    max_read: u32,
    /// The memory for decoded chunks, on top of --memory.
    #[arg(long, value_name = "MIB", default_value_t = 0)]
    cache: u32,
    /// How long cached chunks and metadata are trusted.
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    max_age: u32,
    /// An option of the store, such as anonymous=true.
    #[arg(short, long, value_name = "KEY=VALUE")]
    option: Vec<String>,
}

struct Service {
    root: Node,
    /// The root as a dataset, or why it is none.
    dataset: Result<Dataset>,
    engine: Engine,
    replies: Replies,
}

type Shared = State<Arc<Service>>;
type Parameters = Vec<(String, String)>;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    let [memory, max_read, cache] =
        [options.memory, options.max_read, options.cache].map(|mib| u64::from(mib) << 20);
    let max_age = Duration::from_secs(options.max_age.into());

    // The engine's limit ends where it returns a slab, so half is kept for replies on their way out.
    let mut engine = Engine::builder().memory(memory / 2).max_read(max_read);
    if cache > 0 {
        engine = engine.cache(cache, max_age);
    }
    let (engine, replies) = (engine.build()?, Replies::new(memory / 2, max_read));

    let mut location = Location::new(&options.source).with_engine(engine.clone());
    for option in &options.option {
        let (name, value) = option.split_once('=').unwrap_or((option, "true"));
        location = location.with_option(name, value);
    }
    let root = hyperslab::open(location.with_option("read_only", true)).await?;
    let dataset = async { Dataset::from_group(&root.clone().into_group()?).await }.await;
    let service = Arc::new(Service { root, dataset, engine, replies });
    tokio::spawn(keep_fresh(service.clone(), max_age.max(Duration::from_secs(1))));

    let routes = Router::new()
        .route("/arrays", get(list))
        .route("/arrays/", get(slice))
        .route("/arrays/{*path}", get(slice))
        .route("/dataset/{*path}", get(labelled))
        .route("/stats", get(stats))
        .with_state(service);
    let listener = tokio::net::TcpListener::bind(options.listen).await?;
    println!("listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, routes).await?)
}

/// A handle keeps the shapes that it was opened with, so appended rows need a refresh.
async fn keep_fresh(service: Arc<Service>, period: Duration) {
    loop {
        tokio::time::sleep(period).await;
        let outcome = match (&service.dataset, &service.root) {
            (Ok(dataset), _) => dataset.refresh().await,
            (_, Node::Array(array)) => array.refresh().await,
            (_, Node::Group(group)) => group.refresh().await,
            _ => return,
        };
        if let Err(error) = outcome {
            eprintln!("cannot refresh: {error}");
        }
    }
}

impl Service {
    async fn array(&self, path: &str) -> Result<Array> {
        match &self.root {
            Node::Group(group) if !path.is_empty() => group.array(path).await,
            root if path.is_empty() => root.clone().into_array(),
            _ => Err(Error::new(ErrorKind::NotFound, "the only array here is at /arrays/")),
        }
    }
}

async fn list(State(service): Shared) -> Result<Json<Value>, Failure> {
    let arrays = match &service.root {
        Node::Group(group) => group.arrays().await?,
        _ => vec![service.array("").await?],
    };
    let describe = |array: &Array| {
        json!({
            "path": array.path(),
            "shape": array.shape(),
            "type": array.data_type().to_string(),
            "dimensions": array.dimension_names(),
            "attributes": array.attributes().to_json(),
        })
    };
    Ok(Json(arrays.iter().map(describe).collect()))
}

/// Values as they are stored, by position.
async fn slice(
    State(service): Shared,
    path: Option<Path<String>>,
    Query(mut parameters): Query<Parameters>,
) -> Result<Response, Failure> {
    let format = Format::named(take(&mut parameters, "format"))?;
    let selection: Selection = take(&mut parameters, "select").unwrap_or_default().parse()?;
    if let Some((name, _)) = parameters.first() {
        return Err(
            invalid(format!("unexpected parameter {name:?}; give select and format")).into()
        );
    }
    let array = service.array(path.as_ref().map_or("", |path| path.as_str())).await?;
    let item_size = array.data_type().item_size();
    let room = service.replies.reserve(&array.shape_of(&selection)?, item_size, format).await?;
    let slab = array.read(selection).await?;
    Ok(room.send(json!({}), move || Ok(slab)).await?)
}

/// Physical values, by the coordinates of an xarray dataset.
async fn labelled(
    State(service): Shared,
    Path(path): Path<String>,
    Query(mut parameters): Query<Parameters>,
) -> Result<Response, Failure> {
    let format = Format::named(take(&mut parameters, "format"))?;
    let variable = service.dataset.clone()?.variable(&path)?;
    let mut query = hyperslab::Query::all();
    for (dimension, wanted) in parameters {
        query = query.at(dimension, wanted.parse::<Labels>()?);
    }
    // Each value is held as it is stored, decoded, and as a double.
    let array = variable.array();
    let item_size = array.data_type().item_size().map(|size| size + 16);
    let shape = array.shape_of(variable.locate(&query).await?)?;
    let room = service.replies.reserve(&shape, item_size, format).await?;

    let selected = variable.read(query).await?;
    if selected.is_empty() {
        return Err(Error::new(ErrorKind::InvalidSelection, "no label lies in that range").into());
    }
    let units = array.attributes().get("units").map(|units| units.to_json());
    let mut facts = json!({"dimensions": selected.dimension_names(), "units": units});
    for coordinate in selected.coordinates() {
        facts["coordinates"][coordinate.name()] = labels(coordinate)?;
    }
    Ok(room.send(facts, move || selected.values().cast(DataType::Float64)).await?)
}

/// A list, or one label where the selection has dropped the axis.
fn labels(coordinate: &LabeledSlab) -> Result<Value> {
    let all = match coordinate.calendar() {
        Some(_) => coordinate.dates()?.iter().map(|date| date.map(|it| it.to_string())).collect(),
        None => reply::json_values(coordinate.values())?,
    };
    Ok(if coordinate.dimension_names().is_empty() { all[0].clone() } else { all })
}

async fn stats(State(service): Shared) -> Json<Value> {
    let stats = service.engine.stats();
    Json(json!({
        "requests": stats.requests(),
        "bytes_read": stats.bytes_read(),
        "retries": stats.retries(),
        "hedges": stats.hedges(),
        "cache_hits": stats.cache_hits(),
    }))
}

fn take(parameters: &mut Parameters, name: &str) -> Option<String> {
    let at = parameters.iter().position(|(given, _)| given == name)?;
    Some(parameters.remove(at).1)
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}
