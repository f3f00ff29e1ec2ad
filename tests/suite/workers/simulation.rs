//! Workers write, append, grow and set attributes at once, through a store that delays, fails,
//! loses replies and applies puts late. Time is simulated, and a seed decides all that happens.

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use futures::future::join_all;
use hyperslab::{Array, Engine, Error, ErrorKind, Group, Location, Result};

use super::layout::repeat;
use super::scripted::{Flaw, LATEST, Scripted, weather};
use super::{FILL, line, marks, slab, values};

const WORKERS: usize = 3;
/// The final length of the array `grid`, whose elements are each written once.
const GRID: u64 = 11;
/// Too few to push a token out of the note.
const APPENDS: i32 = 5;

#[derive(Debug, PartialEq)]
enum Violation {
    LostWrite,
    SharedRow,
    LostAppend,
    StrayValue,
    WrongLength,
    LostAttribute,
    StaleConsolidation,
}

enum Step {
    /// Grow `grid` to hold these elements, and write them.
    Write(Range<u64>),
    /// Append these values to `log`.
    Append(Range<i32>),
    /// Grow `log`, which leaves rows that no append owns.
    Grow(u64),
    /// Set this attribute of `log`, and then of the group.
    Label(usize),
    Consolidate,
}

/// What a worker was told.
#[derive(Default)]
struct Receipt {
    appended: Vec<(Range<u64>, Range<i32>)>,
    /// Appends that failed without their rows, and may have left a gap.
    unconfirmed: usize,
    /// Appends that failed with their rows, and were finished by a write.
    finished: usize,
}

struct Outcome {
    violations: Vec<Violation>,
    receipts: Vec<Receipt>,
    length_checked: bool,
}

fn plan(rng: &mut Rng, grows: bool, consolidates: bool) -> Vec<Vec<Step>> {
    let (mut steps, mut start) = (Vec::new(), 0);
    while start < GRID {
        let end = GRID.min(start + rng.u64(1..=4));
        steps.push(Step::Write(start..end));
        start = end;
    }
    steps.extend((0..APPENDS).map(|n| Step::Append(n * 10..n * 10 + rng.i32(1..=2))));
    steps.extend([Step::Label(0), Step::Label(1)]);
    steps.extend(grows.then(|| Step::Grow(rng.u64(1..12))));
    steps.extend(consolidates.then_some(Step::Consolidate));
    rng.shuffle(&mut steps);
    let mut plans: Vec<Vec<Step>> = (0..WORKERS).map(|_| Vec::new()).collect();
    for (number, step) in steps.into_iter().enumerate() {
        plans[number % WORKERS].push(step);
    }
    plans
}

fn assert_gave_up(error: &Error) {
    assert!(matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Conflict), "{error}");
}

/// Repeats a call until it is acknowledged, as a job does after an outage.
async fn insist<T>(call: impl AsyncFn() -> Result<T>) -> T {
    loop {
        match call().await {
            Ok(value) => return value,
            Err(error) => assert_gave_up(&error),
        }
    }
}

async fn append(log: &Array, items: Range<i32>, receipt: &mut Receipt) {
    let rows = loop {
        let error = match log.append(0, slab(items.clone())).await {
            Ok(rows) => break rows,
            Err(error) => error,
        };
        assert_gave_up(&error);
        if let Some(rows) = error.reserved_rows() {
            insist(async || log.write(rows.clone(), slab(items.clone())).await).await;
            insist(async || log.grow_to([rows.end]).await).await;
            receipt.finished += 1;
            break rows;
        }
        receipt.unconfirmed += 1;
    };
    receipt.appended.push((rows, items));
}

async fn work(place: Location, steps: Vec<Step>) -> Receipt {
    let group = insist(async || Group::open(&place).await).await;
    let grid = insist(async || group.array("grid").await).await;
    let log = insist(async || group.array("log").await).await;
    let mut receipt = Receipt::default();
    for step in steps {
        match step {
            Step::Write(range) => {
                insist(async || grid.grow_to([range.end]).await).await;
                insist(async || grid.write(range.clone(), marks(range.clone())).await).await;
            }
            Step::Append(items) => append(&log, items, &mut receipt).await,
            Step::Grow(len) => insist(async || log.grow_to([len]).await).await,
            Step::Label(n) => {
                insist(async || log.update_attributes([(n.to_string(), n)]).await).await;
                insist(async || group.update_attributes([(n.to_string(), n)]).await).await;
            }
            Step::Consolidate => insist(async || group.consolidate().await).await,
        }
    }
    receipt
}

async fn run(seed: u64, flaw: Option<Flaw>, engine: &Engine) -> Outcome {
    // The engine's own pauses come from this thread's generator.
    fastrand::seed(seed);
    let (mut rng, store) = (Rng::with_seed(!seed), Scripted::with_flaw(flaw));
    let (grows, consolidates, impatient) = (rng.u8(..4) == 0, rng.u8(..3) == 0, rng.u8(..4) == 0);
    let group = Group::create(store.aside("data")).await.unwrap();
    let grid = line(0).create_in(&group, "grid").await.unwrap();
    let log = line(0).create_in(&group, "log").await.unwrap();
    if !consolidates {
        group.consolidate().await.unwrap();
    }

    store.play(weather(rng.fork(), [0, 10, 25]));
    let place = store.at("data").with_engine(engine.clone()).with_option("timeout_seconds", 1);
    let place = place.with_option("retry_seconds", if impatient { 0.01 } else { 600.0 });
    let plans = plan(&mut rng, grows, consolidates);
    let receipts = join_all(plans.into_iter().map(|steps| work(place.clone(), steps))).await;
    tokio::time::sleep(LATEST).await;

    let (written, rows) = (values(&grid).await, values(&log).await);
    let appended = receipts.iter().flat_map(|receipt| receipt.appended.clone());
    let mut owned: Vec<(u64, i32)> = appended.flat_map(|(rows, items)| rows.zip(items)).collect();
    owned.sort_unstable();
    let length_checked = !grows && receipts.iter().all(|receipt| receipt.unconfirmed == 0);
    group.refresh().await.unwrap();
    let labels = [("0", 0), ("1", 1)].into();
    let checks = [
        (Violation::LostWrite, slab(written) == marks(0..GRID)),
        (Violation::SharedRow, owned.windows(2).all(|pair| pair[0].0 != pair[1].0)),
        (
            Violation::LostAppend,
            owned.iter().all(|(row, item)| rows.get(*row as usize) == Some(item)),
        ),
        (Violation::StrayValue, rows.iter().filter(|&&item| item != FILL).count() <= owned.len()),
        (Violation::WrongLength, !length_checked || rows.len() == owned.len()),
        (Violation::LostAttribute, log.attributes() == labels && group.attributes() == labels),
        (Violation::StaleConsolidation, store.is_true("data").await),
    ];
    let violations = checks.into_iter().filter(|check| !check.1).map(|check| check.0).collect();
    Outcome { violations, receipts, length_checked }
}

fn simulate(seed: u64, flaw: Option<Flaw>, engine: &Engine) -> Outcome {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build().unwrap();
    let bounded =
        async { tokio::time::timeout(Duration::from_secs(3600), run(seed, flaw, engine)).await };
    runtime.block_on(bounded).unwrap_or_else(|_| panic!("seed {seed} never ends"))
}

fn engine() -> Engine {
    Engine::builder().threads(1).build().unwrap()
}

fn nothing_is_lost(seeds: Range<u64>) {
    let (engine, mut outcomes) = (engine(), Vec::new());
    for seed in seeds {
        let outcome = simulate(seed, None, &engine);
        assert_eq!(outcome.violations, [], "seed {seed}");
        outcomes.push(outcome);
    }
    // The runs must have met what they are meant to survive.
    let receipts = || outcomes.iter().flat_map(|outcome| &outcome.receipts);
    assert!(receipts().any(|receipt| receipt.finished > 0));
    assert!(receipts().any(|receipt| receipt.unconfirmed > 0));
    assert!(outcomes.iter().filter(|outcome| outcome.length_checked).count() > outcomes.len() / 2);
    assert!(engine.stats().conflicts() > 500 && engine.stats().retries() > 500);
}

#[test]
fn nothing_is_lost_over_the_first_500_seeds() {
    nothing_is_lost(0..500);
}

#[test]
fn nothing_is_lost_over_the_next_500_seeds() {
    nothing_is_lost(500..1000);
}

fn is_caught(flaw: Flaw, violation: Violation) -> bool {
    let engine = engine();
    (0..200).any(|seed| simulate(seed, Some(flaw), &engine).violations.contains(&violation))
}

#[test]
fn without_the_version_check_the_simulation_fails() {
    use Violation::*;
    for violation in [LostWrite, SharedRow, LostAppend, LostAttribute, StaleConsolidation] {
        let name = format!("{violation:?}");
        assert!(is_caught(Flaw::IgnoresConditions, violation), "{name}");
    }
}

#[test]
fn without_the_append_token_the_simulation_fails() {
    assert!(is_caught(Flaw::DropsNotes, Violation::WrongLength));
}

#[test]
fn a_seed_replays_its_run() {
    let trace = |seed| {
        let engine = engine();
        let receipts = simulate(seed, None, &engine).receipts;
        (Vec::from_iter(receipts.into_iter().map(|receipt| receipt.appended)), engine.stats())
    };
    (0..5).for_each(|seed| assert_eq!(trace(seed), trace(seed)));
}

repeat!(v3 in V3: [
    nothing_is_lost_over_the_first_500_seeds,
    without_the_append_token_the_simulation_fails,
]);
repeat!(shards in Shards: [
    nothing_is_lost_over_the_next_500_seeds,
    without_the_version_check_the_simulation_fails,
]);
