//! Workers create one dataset and append to it, and are killed and restarted, while others abandon
//! their claims and change metadata. The store delays, fails, loses replies and applies puts late.
//! Time is simulated, and a seed decides all that happens.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use futures::future::join_all;
use hyperslab::store::{Get, MemoryStore, Store};
use hyperslab::{Appended, Dataset, Engine, ErrorKind, Group, Location, Result};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::omission::{Omission, Omitting};
use super::{LAYOUTS, Layout, MISSING, Stored, bare, heat, is_created, rain, run};
use crate::workers::scripted::{Act, LATEST, Scripted, millis, weather};

const WORKERS: usize = 3;
const RUNS: i64 = 4;
/// How long a call may hang, which is enough for others to make a whole append.
const STALL_MILLIS: u64 = 3000;
const ARRAYS: [&str; 3] = ["time", "heat", "rain"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Violation {
    UnwrittenRow,
    UnequalLengths,
    LoweredLength,
    /// The coordinate labels a row that another array lacks.
    LabelWithoutRow,
    /// A label is there twice, or is not there though its append was acknowledged.
    WrongLabels,
    WrongValues,
    /// An append was said to be visible, and was not.
    WrongResult,
    /// A call failed that should have succeeded.
    Refusal,
    /// At the end, something is pending or consolidated metadata is stale.
    Unfinished,
}

/// What the runs must have met, between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Killed,
    AlreadyThere,
    HeldBack,
    Abandoned,
    ToldOfAbandonment,
    ArraysOfUnequalLengths,
}

#[derive(Clone)]
struct Job {
    labels: Vec<i64>,
    has_rain: bool,
    /// Whether it claims its rows, and then writes them piece by piece.
    in_pieces: bool,
    /// Whether it is run again after a kill.
    restarts: bool,
}

#[derive(Default, Debug, PartialEq)]
struct Log {
    violations: BTreeSet<Violation>,
    events: BTreeSet<Event>,
    /// The row of each label whose append was acknowledged.
    acknowledged: BTreeMap<i64, u64>,
    /// The labels that someone tried to abandon.
    given_up: BTreeSet<i64>,
    errors: Vec<String>,
}

struct World {
    store: Scripted,
    layout: Layout,
    /// The groups that have consolidated metadata, from the dataset's own upward.
    groups: &'static [&'static str],
    omission: Option<Omission>,
    engine: Engine,
    changed: Arc<Notify>,
    log: RefCell<Log>,
}

impl World {
    /// The dataset, as a new process finds it.
    fn place(&self, appends: bool) -> Location {
        let (store, omission, changed) = (self.store.clone(), self.omission, self.changed.clone());
        let store = Omitting { store, omission, appends, remembered: MemoryStore::new(), changed };
        let place = Location::in_store(store, self.groups[0]).with_engine(self.engine.clone());
        place.with_option("timeout_seconds", 4).with_option("retry_seconds", 600)
    }

    fn check(&self, violation: Violation, holds: bool) {
        self.log.borrow_mut().violations.extend((!holds).then_some(violation));
    }

    fn note(&self, event: Event, happened: bool) {
        self.log.borrow_mut().events.extend(happened.then_some(event));
    }

    fn expect<T>(&self, outcome: Result<T>) -> Option<T> {
        self.check(Violation::Refusal, outcome.is_ok());
        outcome.map_err(|error| self.log.borrow_mut().errors.push(error.to_string())).ok()
    }

    async fn has(&self, key: &str) -> bool {
        self.store.content.get(key, Get::default()).await.unwrap().is_some()
    }

    async fn wait_for_creation(&self) {
        while !is_created(&self.store, &format!("{}/time/.hyperslab-appends", self.groups[0])).await
        {
            sleep(millis(200)).await;
        }
    }

    async fn append(&self, job: &Job) -> Result<Appended> {
        let (dataset, at) =
            (self.layout.builder().open_or_create(self.place(true)).await?, &job.labels);
        if !job.in_pieces {
            let rows = if job.has_rain { run(at) } else { bare(at).variable("heat", heat(at)) };
            return dataset.append(rows).await;
        }
        let rows = if job.has_rain { bare(at).variable("rain", rain(at)) } else { bare(at) };
        let claim = dataset.claim(rows, ["heat"]).await?;
        for (row, &label) in at.iter().enumerate() {
            claim.write("heat", (row..row + 1,), heat(&[label])).await?;
        }
        claim.commit().await
    }

    async fn work(&self, jobs: Vec<Job>, mut rng: Rng) {
        for job in jobs {
            sleep(millis(rng.u64(..3000))).await;
            let outcome = loop {
                let lifetime = if rng.u8(..3) == 0 { rng.u64(..4000) } else { u64::from(u32::MAX) };
                match timeout(millis(lifetime), self.append(&job)).await {
                    Ok(outcome) => break Some(outcome),
                    Err(_) => self.note(Event::Killed, true),
                }
                if !job.restarts {
                    break None;
                }
            };
            match outcome {
                Some(Err(error)) if error.to_string().contains("was abandoned") => {
                    let was_given_up = self.log.borrow().given_up.contains(&job.labels[0]);
                    self.check(Violation::Refusal, was_given_up);
                    self.note(Event::ToldOfAbandonment, error.kind() == ErrorKind::AlreadyExists);
                }
                Some(outcome) => {
                    if let Some(appended) = self.expect(outcome) {
                        self.acknowledge(&job, &appended).await;
                    }
                }
                None => {}
            }
        }
    }

    async fn acknowledge(&self, job: &Job, appended: &Appended) {
        self.note(Event::AlreadyThere, appended.was_already_there());
        self.note(Event::HeldBack, !appended.is_visible());
        for group in self.groups.iter().filter(|_| appended.is_visible()) {
            let listed = self.listed_lengths(group).await;
            self.check(Violation::WrongResult, listed[0] >= Some(appended.rows().end));
        }
        for (&label, row) in job.labels.iter().zip(appended.rows()) {
            let earlier = self.log.borrow_mut().acknowledged.insert(label, row);
            self.check(Violation::WrongLabels, earlier.is_none_or(|earlier| earlier == row));
        }
    }

    /// Abandons what is pending, whether or not its worker is alive.
    async fn abandon(&self) -> Result<()> {
        let dataset = Dataset::open(self.place(true)).await?;
        for pending in dataset.pending_appends().await? {
            self.log.borrow_mut().given_up.extend(pending.labels().to_vec::<i64>()?);
            let was_abandoned = dataset.abandon(&pending).await?;
            self.note(Event::Abandoned, was_abandoned);
        }
        Ok(())
    }

    async fn give_up_early(&self, mut rng: Rng) {
        self.wait_for_creation().await;
        for _ in 0..rng.u8(..3) {
            sleep(millis(rng.u64(..8000))).await;
            if let Ok(outcome) = timeout(millis(rng.u64(..8000)), self.abandon()).await {
                self.expect(outcome);
            }
        }
    }

    async fn change_metadata(&self, mut rng: Rng) {
        self.wait_for_creation().await;
        let Some(group) = self.expect(Group::open(self.place(false)).await) else { return };
        for number in 0..6 {
            sleep(millis(rng.u64(..1500))).await;
            let mark = [(number.to_string(), number)];
            let change = async {
                match rng.usize(..5) {
                    3 => group.update_attributes(mark).await,
                    4 => group.consolidate().await,
                    array => group.array(ARRAYS[array]).await?.update_attributes(mark).await,
                }
            };
            self.expect(change.await);
        }
    }

    async fn document(&self, key: String) -> serde_json::Value {
        if self.has(&key).await { self.store.json(&key).await } else { Default::default() }
    }

    async fn listed_lengths(&self, group: &str) -> [Option<u64>; 3] {
        let inside = self.groups[0][group.len()..].trim_start_matches('/');
        let path = |name: &str| format!("{inside}/{name}").trim_start_matches('/').to_owned();
        if self.layout == Layout::V2 {
            let all = &self.document(format!("{group}/.zmetadata")).await["metadata"];
            return ARRAYS.map(|name| all[path(name) + "/.zarray"]["shape"][0].as_u64());
        }
        let all = &self.document(format!("{group}/zarr.json")).await["consolidated_metadata"];
        ARRAYS.map(|name| all["metadata"][path(name)]["shape"][0].as_u64())
    }

    /// Looks at the store as readers would, after every change of metadata.
    async fn observe(&self) {
        let own = if self.layout == Layout::V2 { ".zarray" } else { "zarr.json" };
        let (mut longest, mut seen) = (vec![0; self.groups.len()], Vec::new());
        self.wait_for_creation().await;
        loop {
            let mut lengths = Vec::new();
            for name in ARRAYS {
                let array = self.document(format!("{}/{name}/{own}", self.groups[0])).await;
                lengths.push(array["shape"][0].as_u64());
            }
            self.check(Violation::LabelWithoutRow, lengths.iter().all(|&len| len >= lengths[0]));
            for (group, longest) in self.groups.iter().zip(&mut longest) {
                let listed = self.listed_lengths(group).await;
                self.check(Violation::UnequalLengths, listed == [listed[0]; 3]);
                self.check(Violation::LoweredLength, listed[0] >= Some(*longest));
                self.check(Violation::UnwrittenRow, lengths.iter().all(|&len| len >= listed[0]));
                *longest = listed[0].unwrap_or(0);
            }
            if lengths != seen {
                self.note(Event::ArraysOfUnequalLengths, lengths != [lengths[0]; 3]);
                let Stored { time, heat, rain } = Stored::at(self.aside(false)).await;
                let is_unwritten = time.contains(&0) || heat.contains(&0.0) || rain.contains(&0);
                self.check(Violation::UnwrittenRow, !is_unwritten);
                seen = lengths;
            }
            self.changed.notified().await;
        }
    }

    fn aside(&self, consolidated: bool) -> Location {
        let place = self.store.aside(self.groups[0]).with_engine(self.engine.clone());
        place.with_option("consolidated", consolidated)
    }

    async fn check_the_end(&self, jobs: &[Job]) {
        let Stored { time, heat, rain } = Stored::at(self.aside(true)).await;
        let dataset = Dataset::open(self.aside(true)).await.unwrap();
        let top = Group::open(self.store.aside(self.groups[self.groups.len() - 1])).await.unwrap();
        let is_clean = hyperslab::verify(top).run().await.unwrap().findings().is_empty();
        let is_idle = dataset.pending_appends().await.unwrap().is_empty();
        self.check(Violation::Unfinished, is_clean && is_idle);

        let (acknowledged, given_up) = {
            let log = self.log.borrow();
            (log.acknowledged.clone(), log.given_up.clone())
        };
        self.check(Violation::WrongLabels, BTreeSet::from_iter(&time).len() == time.len());
        let is_there = |(label, &row): (&i64, &u64)| time.get(row as usize) == Some(label);
        self.check(Violation::WrongLabels, acknowledged.iter().all(is_there));
        for ((&label, heat), &rain) in time.iter().zip(heat.chunks(2)).zip(&rain) {
            let has_rain = jobs.iter().any(|job| job.has_rain && job.labels.contains(&label));
            let may_lack = given_up.contains(&label) && !acknowledged.contains_key(&label);
            let own_rain = if has_rain { label as i16 } else { MISSING };
            let own_heat = heat == [label as f32, -label as f32];
            self.check(Violation::WrongValues, own_heat || may_lack && heat[0].is_nan());
            self.check(Violation::WrongValues, rain == own_rain || may_lack && rain == MISSING);
        }
    }
}

/// Each worker's jobs. Some are given to two workers.
fn plan(rng: &mut Rng) -> Vec<Vec<Job>> {
    let mut plans = vec![Vec::new(); WORKERS];
    for number in 0..RUNS {
        let job = Job {
            labels: (1..=rng.i64(1..=2)).map(|step| 10 * number + step).collect(),
            has_rain: rng.u8(..4) > 0,
            in_pieces: rng.u8(..3) == 0,
            restarts: number == 0 || rng.u8(..4) > 0,
        };
        if rng.u8(..3) == 0 {
            plans[rng.usize(..WORKERS)].push(job.clone());
        }
        plans[number as usize % WORKERS].push(job);
    }
    plans
}

async fn play(seed: u64, omission: Option<Omission>, engine: &Engine) -> Log {
    // The engine's own pauses come from this thread's generator.
    fastrand::seed(seed);
    let (mut rng, layout) = (Rng::with_seed(!seed), LAYOUTS[seed as usize % LAYOUTS.len()]);
    let groups: &[&str] = if rng.u8(..4) == 0 { &["all/data", "all"] } else { &["data"] };
    let (store, changed, log) = Default::default();
    let world = World { store, layout, groups, omission, engine: engine.clone(), changed, log };
    if let [_, parent] = groups {
        let version = if layout == Layout::V2 { 2 } else { 3 };
        let parent = world.store.aside(parent).with_option("zarr_format", version);
        Group::create(parent).await.unwrap().consolidate().await.unwrap();
    }

    let (mut weather, mut luck) = (weather(rng.fork(), [0, 2, 6]), rng.fork());
    world.store.play(move |call| {
        let is_shared =
            ["appends", "data/.zmetadata", "data/zarr.json"].iter().any(|end| call.ends_with(end));
        if luck.u8(..100) >= if is_shared { 15 } else { 2 } {
            return weather(call);
        }
        // Either way, the process acts on what it read long ago.
        let (long, short) = (millis(luck.u64(..STALL_MILLIS)), millis(luck.u64(..15)));
        if call.starts_with("get") && is_shared {
            Act::Delay(short, long)
        } else {
            Act::Delay(long, short)
        }
    });
    let plans = plan(&mut rng);
    let jobs = plans.concat();
    let workers = join_all(plans.into_iter().map(|jobs| world.work(jobs, rng.fork())));
    let everything = async {
        tokio::join!(workers, world.give_up_early(rng.fork()), world.change_metadata(rng.fork()));
        sleep(LATEST).await;
        world.expect(world.abandon().await);
        sleep(LATEST).await;
    };
    tokio::select! {
        biased;
        () = world.observe() => {}
        ended = timeout(Duration::from_secs(3600), everything) => {
            world.check(Violation::Unfinished, ended.is_ok());
        }
    }
    world.check_the_end(&jobs).await;
    world.log.into_inner()
}

fn simulate(seed: u64, omission: Option<Omission>, engine: &Engine) -> Log {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build().unwrap();
    runtime.block_on(play(seed, omission, engine))
}

fn engine() -> Engine {
    Engine::builder().threads(1).build().unwrap()
}

fn every_promise_is_kept(seeds: Range<u64>) {
    let (engine, mut events) = (engine(), BTreeSet::new());
    for seed in seeds {
        let log = simulate(seed, None, &engine);
        assert!(log.violations.is_empty(), "seed {seed}: {log:?}");
        events.extend(log.events);
    }
    use Event::*;
    let all =
        [Killed, AlreadyThere, HeldBack, Abandoned, ToldOfAbandonment, ArraysOfUnequalLengths];
    assert_eq!(events, all.into());
    assert!(engine.stats().conflicts() > 50 && engine.stats().retries() > 50);
}

#[test]
fn every_promise_is_kept_over_the_first_seeds() {
    every_promise_is_kept(0..30);
}

/// For a longer run, set `HYPERSLAB_TEST_SEEDS`.
#[test]
fn every_promise_is_kept_over_the_next_seeds() {
    let end = std::env::var("HYPERSLAB_TEST_SEEDS").map_or(60, |seeds| seeds.parse().unwrap());
    every_promise_is_kept(30..end);
}

#[test]
fn without_any_one_step_the_simulation_fails() {
    let engine = engine();
    use Omission::*;
    for omission in [
        SwapOfLedger,
        Counter,
        SecondRead,
        Commit,
        AbandonedLabels,
        MissingValues,
        SwapOfConsolidated,
        LedgerForOthers,
        CoordinateLast,
        DropLast,
    ] {
        let fails = |seed, omission| !simulate(seed, omission, &engine).violations.is_empty();
        let first = (0..500).find(|&seed| fails(seed, Some(omission)));
        assert!(first.is_some_and(|seed| !fails(seed, None)), "{omission:?}: {first:?}");
    }
}

#[test]
fn a_seed_replays_its_run() {
    let trace = |seed| {
        let engine = engine();
        (simulate(seed, None, &engine), engine.stats())
    };
    (0..LAYOUTS.len() as u64).for_each(|seed| assert_eq!(trace(seed), trace(seed)));
}
