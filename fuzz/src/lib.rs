//! What the fuzz targets share: a store, a small engine, and the checks on whatever opens.

use std::sync::{Arc, LazyLock};

use hyperslab::store::{MemoryStore, Put, Store};
use hyperslab::{Array, Axis, DataType, Engine, Location, Node, Slab};
use tokio::runtime::{Builder, Runtime};

/// The most items that one read asks for.
const WINDOW: u64 = 1 << 17;

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());
static ENGINE: LazyLock<Engine> =
    LazyLock::new(|| Engine::builder().threads(1).max_read(1 << 20).build().unwrap());

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(future)
}

/// The root of a new store that holds these objects.
pub async fn store(objects: &[(&str, &[u8])]) -> Location {
    let store = MemoryStore::new();
    for (key, content) in objects {
        store.put(key, Put::new(content.to_vec())).await.unwrap();
    }
    Location::in_store(Arc::new(store), "")
}

/// Opens a location, and reads some of its first arrays. Any error is a good outcome.
pub async fn explore(location: Location) {
    let arrays = match hyperslab::open(location.with_engine(ENGINE.clone())).await {
        Ok(Node::Array(array)) => vec![array],
        Ok(Node::Group(group)) => group.arrays().await.unwrap_or_default(),
        _ => return,
    };
    for array in arrays.iter().take(3) {
        _ = (array.dimension_names(), array.data_type().to_string());
        compare_reads(array, &[[1, 3, u64::MAX], [0, 1, 2]]).await;
    }
}

/// Opens a valid array whose first chunk or shard is `chunk`, and compares reads of it.
pub async fn read_chunk(document: serde_json::Value, key: &str, chunk: &[u8], parts: &[[u64; 3]]) {
    let name = if document["zarr_format"] == 3 { "zarr.json" } else { ".zarray" };
    let location = store(&[(name, document.to_string().as_bytes()), (key, chunk)]).await;
    compare_reads(&Array::open(location.with_engine(ENGINE.clone())).await.unwrap(), parts).await;
}

/// Reads the array's first corner, then parts of it, each a start, a step and a count on every
/// axis. If the corner can be read, each part must be readable and have the same values.
async fn compare_reads(array: &Array, parts: &[[u64; 3]]) {
    let (mut corner, mut left) = (array.shape(), WINDOW);
    for (len, chunk) in corner.iter_mut().zip(array.chunks()).rev() {
        // One chunk and a little more keeps the number of requests small.
        *len = (*len).min(chunk + u64::from(left > WINDOW / 8)).min(left);
        left /= (*len).max(1);
    }
    let whole = array.read(corner.iter().map(|&len| 0..len).collect::<Vec<_>>()).await;
    if corner.contains(&0) {
        return;
    }
    for &[start, step, count] in parts {
        let (mut axes, mut places) = (Vec::new(), vec![0]);
        for &len in &corner {
            let start = start % len;
            let range = start..len.min(start.saturating_add(count.saturating_mul(step)));
            let picks = range.clone().step_by(step as usize);
            places =
                places.iter().flat_map(|at| picks.clone().map(move |i| at * len + i)).collect();
            axes.push(Axis::from(range).step(step));
        }
        let part = array.read(axes).await;
        if let Some(whole) = whole.as_ref().ok().and_then(items) {
            let part = part.unwrap();
            let part = items(&part).unwrap();
            assert_eq!(part.len(), places.len());
            assert!(places.iter().zip(0..).all(|(&at, index)| whole.get(at) == part.get(index)));
        }
    }
}

enum Items<'a> {
    Fixed(&'a [u8], usize),
    Variable(Vec<Vec<u8>>),
}

impl Items<'_> {
    fn len(&self) -> usize {
        match self {
            Items::Fixed(bytes, size) => bytes.len() / size,
            Items::Variable(items) => items.len(),
        }
    }

    fn get(&self, index: u64) -> &[u8] {
        match self {
            Items::Fixed(bytes, size) => &bytes[index as usize * size..][..*size],
            Items::Variable(items) => &items[index as usize],
        }
    }
}

/// `None` for the types that pack several items in a byte.
fn items(slab: &Slab) -> Option<Items<'_>> {
    Some(match slab.data_type() {
        DataType::String => {
            Items::Variable(slab.strings().unwrap().iter().map(|s| s.as_bytes().into()).collect())
        }
        DataType::Bytes => {
            Items::Variable(slab.byte_strings().unwrap().into_iter().map(Vec::from).collect())
        }
        fixed => Items::Fixed(slab.as_bytes(), fixed.item_size()?),
    })
}
