//! Appends across the arrays of a dataset.

mod creation;
mod guards;
mod omission;
mod rows;
mod simulation;

use hyperslab::{
    Array, Attributes, Compressor, DataType, Dataset, DatasetBuilder, Group, Location, Rows, Slab,
    ZarrFormat,
};
use serde_json::json;

use crate::workers::scripted::Scripted;

/// How a dataset is stored.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Layout {
    V2,
    V3,
    Sharded,
}

const LAYOUTS: [Layout; 3] = [Layout::V2, Layout::V3, Layout::Sharded];
const LEDGER: &str = "data/time/.hyperslab-appends";
/// What `rain` stores for a missing value.
const MISSING: i16 = -1;

impl Layout {
    fn format(self) -> ZarrFormat {
        if self == Layout::V2 { ZarrFormat::V2 } else { ZarrFormat::V3 }
    }

    /// `time`, `heat` over it and `x`, and `rain`, which is packed. An unwritten value reads as 0.
    fn builder(self) -> DatasetBuilder {
        let array = |names: &[&str], data_type, rows: u64| {
            let shape = |rows| [rows, 2][..names.len()].to_vec();
            let array = Array::builder(shape(0), data_type).dimension_names(names.iter().copied());
            let array = array.chunks(shape(rows)).compressor(Compressor::none());
            match self {
                Layout::V2 => array.no_fill_value(),
                Layout::V3 => array.fill_value(0).zarr_format(ZarrFormat::V3),
                Layout::Sharded => array.fill_value(0).shards(shape(2 * rows)),
            }
        };
        let packing = Attributes::try_from(json!({"scale_factor": 0.5, "missing_value": MISSING}));
        let x = Array::builder([2], DataType::Int32).dimension_names(["x"]);
        Dataset::builder("time")
            .variable("time", array(&["time"], DataType::Int64, 4))
            .variable("heat", array(&["time", "x"], DataType::Float32, 3))
            .variable("rain", array(&["time"], DataType::Int16, 1).attributes(packing.unwrap()))
            .fixed("x", x, Slab::from_vec([2], vec![10, 20]).unwrap())
    }
}

/// Whether a creator has finished the dataset that has this ledger.
async fn is_created(store: &Scripted, ledger: &str) -> bool {
    store.keys("").await.iter().any(|key| key == ledger)
        && store.json(ledger).await.get("creating").is_none()
}

fn labels(labels: &[i64]) -> Slab {
    Slab::from_vec([labels.len()], labels.to_vec()).unwrap()
}

/// Each label, and its negative.
fn heat(labels: &[i64]) -> Slab {
    let values = labels.iter().flat_map(|&label| [label as f32, -label as f32]);
    Slab::from_vec([labels.len(), 2], values.collect()).unwrap()
}

/// Half of each label, which is stored as the label.
fn rain(labels: &[i64]) -> Slab {
    Slab::from_vec([labels.len()], labels.iter().map(|&at| at as f64 / 2.0).collect()).unwrap()
}

fn bare(at: &[i64]) -> Rows {
    Rows::new("time", labels(at))
}

fn run(at: &[i64]) -> Rows {
    bare(at).variable("heat", heat(at)).variable("rain", rain(at))
}

/// The values of a dataset, as they are stored.
#[derive(Debug)]
struct Stored {
    time: Vec<i64>,
    heat: Vec<f32>,
    rain: Vec<i16>,
}

impl Stored {
    async fn at(place: Location) -> Stored {
        let group = Group::open(place).await.unwrap();
        let read = async |name| group.array(name).await.unwrap().read(..).await.unwrap();
        Stored {
            time: read("time").await.to_vec().unwrap(),
            heat: read("heat").await.to_vec().unwrap(),
            rain: read("rain").await.to_vec().unwrap(),
        }
    }

    #[track_caller]
    fn assert_is(&self, at: &[i64]) {
        assert_eq!(self.time, at);
        assert_eq!(self.heat, heat(at).to_vec::<f32>().unwrap());
        assert!(self.rain.iter().map(|&rain| i64::from(rain)).eq(at.iter().copied()), "{self:?}");
    }
}
