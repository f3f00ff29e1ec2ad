//! The ledger of a dimension's appends: a document in the folder of its coordinate.
//!
//! It is created by put-if-absent, changed by compare-and-swap, and deleted only with that array.

use std::ops::Range;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use bytes::Bytes;
use serde_json::{Value, json};

use super::documents::{get_within, offload, parse};
use super::nodes::Catalog;
use super::swap::{Current, Step, swap};
use crate::engine::StoreClient;
use crate::error::{Error, ErrorKind, Result};
use crate::store::join;

pub(super) const LEDGER: &str = ".hyperslab-appends";
const VERSION: u64 = 1;
/// No claim is added past this size.
const MAX_BYTES_TO_CLAIM: usize = 16 << 20;
/// Abandoning lists a claim's labels a second time, and must always fit.
const MAX_BYTES: u64 = 40 << 20;

/// One value of the coordinate as it is stored, little-endian.
pub(crate) type StoredLabel = Vec<u8>;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Ledger {
    /// Every swap raises it, since equal bytes would have an equal version.
    counter: u64,
    /// The names of all arrays on the dimension, sorted, while there are claims.
    pub arrays: Vec<String>,
    /// Each begins where the one before it ends.
    pub claims: Vec<LedgerClaim>,
    pub abandoned: Vec<StoredLabel>,
    /// While the dataset is being created: the arrays without the dimension that its creators fill.
    pub creating: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct LedgerClaim {
    pub start: u64,
    pub labels: Vec<StoredLabel>,
    /// Those that are given values, sorted.
    pub variables: Vec<String>,
    pub state: ClaimState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ClaimState {
    Open,
    /// Its rows are yet to be filled with missing values.
    Abandoned,
    Complete,
}

const STATES: [(ClaimState, &str); 3] = [
    (ClaimState::Open, "open"),
    (ClaimState::Abandoned, "abandoned"),
    (ClaimState::Complete, "complete"),
];

impl LedgerClaim {
    pub fn rows(&self) -> Range<u64> {
        self.start..self.start.saturating_add(self.labels.len() as u64)
    }
}

impl Ledger {
    /// The rows of all claims, if there are any.
    pub fn claimed_rows(&self) -> Option<Range<u64>> {
        Some(self.claims.first()?.start..self.claims.last()?.rows().end)
    }

    /// Whether the array of this name has rows of pending appends.
    pub fn includes(&self, array: &str) -> bool {
        !self.claims.is_empty() && self.arrays.iter().any(|own| own == array)
    }

    /// Where the complete claims at the front end, if there are claims. No array may be longer.
    pub fn complete_end(&self) -> Option<u64> {
        let unfinished = self.claims.iter().find(|claim| claim.state != ClaimState::Complete);
        unfinished.map(|claim| claim.start).or(self.claimed_rows().map(|rows| rows.end))
    }

    fn parse(bytes: &[u8]) -> Result<Ledger> {
        let damaged = |cause: &dyn std::fmt::Display| {
            Error::corrupt(format_args!("the ledger of appends is damaged: {cause}")).advise(
                "stop all appends, delete this file, and run those again that were not yet visible",
            )
        };
        let document: Value = serde_json::from_slice(bytes).map_err(|error| damaged(&error))?;
        match document["version"].as_u64() {
            Some(VERSION) => {}
            Some(newer) if newer > VERSION => {
                let problem = format!(
                    "the ledger of appends has version {newer}, and this hyperslab knows {VERSION}"
                );
                return Err(Error::unsupported(problem).advise("use a newer hyperslab"));
            }
            _ => return Err(damaged(&"it has no version")),
        }
        let ledger =
            Ledger::from_json(&document).ok_or_else(|| damaged(&"a member is absent or wrong"))?;
        let in_order = ledger.claims.windows(2).all(|pair| pair[0].rows().end == pair[1].start);
        if !in_order || ledger.claims.iter().any(|claim| claim.rows().is_empty()) {
            return Err(damaged(&"the rows of its claims do not follow each other"));
        }
        Ok(ledger)
    }

    fn from_json(document: &Value) -> Option<Ledger> {
        fn list<T>(items: &Value, one: impl Fn(&Value) -> Option<T>) -> Option<Vec<T>> {
            items.as_array()?.iter().map(one).collect()
        }
        let name = |name: &Value| name.as_str().map(str::to_owned);
        let label = |label: &Value| BASE64.decode(label.as_str()?).ok();
        let claim = |claim: &Value| {
            Some(LedgerClaim {
                start: claim["start"].as_u64()?,
                labels: list(&claim["labels"], label)?,
                variables: list(&claim["variables"], name)?,
                state: STATES.iter().find(|(_, name)| claim["state"] == *name)?.0,
            })
        };
        Some(Ledger {
            counter: document["counter"].as_u64()?,
            arrays: list(&document["arrays"], name)?,
            claims: list(&document["claims"], claim)?,
            abandoned: list(&document["abandoned"], label)?,
            creating: match document.get("creating") {
                Some(names) => Some(list(names, name)?),
                None => None,
            },
        })
    }

    fn spell(&self) -> Bytes {
        let labels = |labels: &[StoredLabel]| -> Value {
            labels.iter().map(|label| BASE64.encode(label)).collect()
        };
        let claim = |claim: &LedgerClaim| {
            let state = STATES.iter().find(|(state, _)| *state == claim.state).map(|state| state.1);
            json!({
                "start": claim.start,
                "labels": labels(&claim.labels),
                "variables": claim.variables,
                "state": state,
            })
        };
        let mut document = json!({
            "version": VERSION,
            "counter": self.counter,
            "arrays": self.arrays,
            "claims": self.claims.iter().map(claim).collect::<Value>(),
            "abandoned": labels(&self.abandoned),
        });
        if let Some(names) = &self.creating {
            document["creating"] = json!(names);
        }
        document.to_string().into()
    }

    fn label_bytes(&self) -> usize {
        let claimed = self.claims.iter().flat_map(|claim| &claim.labels);
        claimed.chain(&self.abandoned).map(Vec::len).sum()
    }
}

/// The ledger of the coordinate in `folder`. Some stores refuse a request for an absent object.
pub(super) async fn fetch(client: &StoreClient, folder: &str) -> Result<Option<Ledger>> {
    let key = join(folder, LEDGER);
    let content = match get_within(client, &key, MAX_BYTES).await {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => None,
        content => content?,
    };
    parse(client, &key, content, Ledger::parse).await
}

impl Catalog {
    /// The ledger of the coordinate at `path`, as it is now.
    pub async fn ledger(&self, path: &str) -> Result<Option<Ledger>> {
        match self.file_url(path) {
            Some(_) => Ok(None),
            None => fetch(&self.client, &self.key(path)).await,
        }
    }

    /// Stores the ledger that `decide` makes of the newest, if it makes one, and gives its outcome.
    /// After a put that was lost or unclear, it decides again.
    pub async fn update_ledger<T, F: Future<Output = Result<(Option<Ledger>, T)>>>(
        &self,
        path: &str,
        decide: impl Fn(Option<Ledger>) -> F,
    ) -> Result<T> {
        let (client, key, decide) = (&*self.client, &join(&self.key(path), LEDGER), &decide);
        swap(client, key, |Current { content, .. }| async move {
            let old = parse(client, key, content, Ledger::parse).await?;
            let (counter, claims) =
                old.as_ref().map_or((0, 0), |old| (old.counter, old.claims.len()));
            let (new, outcome) = decide(old).await?;
            let Some(new) = new else { return Ok(Step::Done(outcome)) };
            let new = Ledger { counter: counter.wrapping_add(1), ..new };
            let adds_claim = new.claims.len() > claims;
            let content = offload(client, new.label_bytes(), move || Ok(new.spell())).await?;
            if adds_claim && content.len() > MAX_BYTES_TO_CLAIM {
                let problem = format!(
                    "the labels of pending and abandoned appends would take more than {MAX_BYTES_TO_CLAIM} bytes"
                );
                let advice = "append fewer rows at a time, and finish the appends that are pending";
                return Err(Error::too_large(problem).advise(advice).at(client.describe(key)));
            }
            Ok(Step::Put(content, outcome))
        })
        .await
    }
}
