//! A limit that stores share, so that none of them can hold up the others.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};

/// How often a window is reviewed while tasks wait for it.
pub(super) const REVIEW: Duration = Duration::from_millis(50);
/// A store that moves fewer bytes than this between two reviews is slow.
const SLOW_BYTES: u64 = 4 << 20;

/// Bytes, requests or descriptors that tasks borrow.
///
/// Each account queues on its own, and leaves free an eighth of what it holds. One that holds
/// nothing gets an item while anything is free. An item counts as half of the budget at most, so
/// larger ones run one at a time in each account.
pub(super) struct Budget(Arc<Shared>);

struct Shared {
    capacity: u64,
    /// What an account may hold until its store proves slow.
    window: u64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    used: u64,
    tickets: u64,
    /// Only those that hold or wait.
    accounts: Vec<Account>,
}

/// Who borrows, and for what.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct AccountId {
    pub store: u64,
    pub purpose: Purpose,
    /// Small items queue apart, so that they pass a large one that waits.
    pub small: bool,
}

/// A task may wait for a later purpose while it holds an earlier one. So that this cannot deadlock
/// where two share a budget, each purpose can always have one item.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Output,
    Buffer,
    OpenFile,
    Claim,
    Request,
    Body,
}

struct Account {
    id: AccountId,
    held: u64,
    window: u64,
    /// What it may hold whatever its window, since its store is known to be far away.
    assured: u64,
    /// The last review found the store slow. It takes two in a row, since a loaded machine pauses.
    slow: bool,
    /// The amounts that wait, by ticket.
    queue: BTreeMap<u64, (u64, oneshot::Sender<()>)>,
    /// When the window was last reviewed, and what has been given back since.
    review: Option<(Instant, u64)>,
}

/// A borrowed amount, which goes back when it is dropped.
pub(crate) struct Permit {
    budget: Arc<Shared>,
    account: AccountId,
    amount: u64,
    /// Set until the task has seen that it is granted.
    ticket: Option<u64>,
}

impl Budget {
    pub fn new(capacity: u64) -> Budget {
        Budget::with_window(capacity, u64::MAX)
    }

    pub fn with_window(capacity: u64, window: u64) -> Budget {
        let capacity = capacity.max(1);
        Budget(Arc::new(Shared { capacity, window: window.min(capacity), state: Mutex::default() }))
    }

    pub fn capacity(&self) -> u64 {
        self.0.capacity
    }

    pub fn window(&self) -> u64 {
        self.0.window
    }

    pub async fn take(&self, account: AccountId, amount: u64) -> Permit {
        self.take_widening(account, amount, 0, || false).await
    }

    /// Widens the account's window while little comes back to it and `waits_on_network` holds.
    /// The window counts as `assured` at least.
    pub async fn take_widening(
        &self,
        account: AccountId,
        amount: u64,
        assured: u64,
        mut waits_on_network: impl FnMut() -> bool,
    ) -> Permit {
        let amount = amount.min(self.0.capacity / 2).max(1);
        let (mut permit, granted) = self.ask(account, amount, assured);
        let Some(mut granted) = granted else { return permit };
        loop {
            if self.0.window.max(assured) >= self.0.capacity {
                _ = granted.await;
                break;
            } else if timeout(REVIEW, &mut granted).await.is_ok() {
                break;
            }
            self.0.review(account, waits_on_network());
        }
        permit.ticket = None;
        permit
    }

    /// Borrows only what is free now, and keeps nothing back for others.
    pub fn try_take(&self, account: AccountId, amount: u64) -> Option<Permit> {
        let mut state = self.0.state.lock();
        (amount <= self.0.capacity.saturating_sub(state.used)).then(|| {
            let at = state.open(account, self.0.window);
            state.lend(at, amount);
            Permit { budget: self.0.clone(), account, amount, ticket: None }
        })
    }

    /// Borrows at once, or else joins the queue.
    fn ask(
        &self,
        account: AccountId,
        amount: u64,
        assured: u64,
    ) -> (Permit, Option<oneshot::Receiver<()>>) {
        let permit = |ticket| Permit { budget: self.0.clone(), account, amount, ticket };
        let mut state = self.0.state.lock();
        let at = state.open(account, self.0.window);
        state.accounts[at].assured = assured;
        if state.accounts[at].queue.is_empty() && self.0.admits(&state, at, amount) {
            state.lend(at, amount);
            return (permit(None), None);
        }
        state.tickets += 1;
        let (ticket, (sender, granted)) = (state.tickets, oneshot::channel());
        state.accounts[at].queue.insert(ticket, (amount, sender));
        state.accounts[at].review.get_or_insert_with(|| (Instant::now(), 0));
        self.0.grant(&mut state);
        (permit(Some(ticket)), Some(granted))
    }
}

impl Shared {
    fn admits(&self, state: &State, at: usize, amount: u64) -> bool {
        let account = &state.accounts[at];
        if account.held == 0 {
            let is_rival = |other: &Account| other.id.purpose == account.id.purpose;
            return state.used < self.capacity
                || !state.accounts.iter().any(|other| other.held > 0 && is_rival(other));
        }
        let held = account.held + amount;
        let spared = if self.capacity < 8 { 0 } else { held.div_ceil(8) };
        held <= account.window.max(account.assured)
            && amount + spared <= self.capacity.saturating_sub(state.used)
    }

    /// Serves the queues, first that of the account which holds least.
    fn grant(&self, state: &mut State) {
        let next = |state: &State| {
            let ready = |(at, account): &(usize, &Account)| {
                account.queue.values().next().is_some_and(|head| self.admits(state, *at, head.0))
            };
            let ready = state.accounts.iter().enumerate().filter(ready);
            ready.min_by_key(|(_, account)| account.held).map(|(at, _)| at)
        };
        while let Some(at) = next(state)
            && let Some((_, (amount, sender))) = state.accounts[at].queue.pop_first()
        {
            state.lend(at, amount);
            _ = sender.send(());
        }
        state.accounts.retain(|account| account.held > 0 || !account.queue.is_empty());
    }

    fn review(&self, id: AccountId, waits_on_network: bool) {
        let mut state = self.state.lock();
        let Some(account) = state.find(id) else { return };
        let Some((_, returned)) = account.review.filter(|(at, _)| at.elapsed() >= REVIEW) else {
            return;
        };
        let was_slow =
            std::mem::replace(&mut account.slow, waits_on_network && returned < SLOW_BYTES);
        if was_slow && account.slow {
            let window = account.window.max(account.assured);
            account.window = window.saturating_mul(2).clamp(1, self.capacity);
        } else if returned > account.window {
            account.window = (account.window / 2).max(self.window);
        }
        account.review = Some((Instant::now(), 0));
        self.grant(&mut state);
    }
}

impl State {
    fn find(&mut self, id: AccountId) -> Option<&mut Account> {
        self.accounts.iter_mut().find(|account| account.id == id)
    }

    /// The index of an account, which is made if need be.
    fn open(&mut self, id: AccountId, window: u64) -> usize {
        self.accounts.iter().position(|account| account.id == id).unwrap_or_else(|| {
            let queue = BTreeMap::new();
            self.accounts.push(Account {
                id,
                held: 0,
                window,
                assured: 0,
                slow: false,
                queue,
                review: None,
            });
            self.accounts.len() - 1
        })
    }

    fn lend(&mut self, at: usize, amount: u64) {
        self.accounts[at].held += amount;
        self.used += amount;
    }
}

impl Permit {
    /// Gives back all but `amount`.
    pub fn shrink_to(&mut self, amount: u64) {
        let mut state = self.budget.state.lock();
        let Some(account) = state.find(self.account) else { return };
        if self.ticket.take().and_then(|ticket| account.queue.remove(&ticket)).is_none() {
            let returned = self.amount.saturating_sub(amount);
            account.held -= returned;
            if let Some((_, total)) = account.review.as_mut().filter(|_| amount == 0) {
                *total = total.saturating_add(returned);
            }
            state.used -= returned;
            self.amount -= returned;
        }
        self.budget.grant(&mut state);
    }

    /// Whether a task waits for this budget, so that a long job should give the permit back.
    pub fn is_wanted(&self) -> bool {
        self.budget.state.lock().accounts.iter().any(|account| !account.queue.is_empty())
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

impl std::fmt::Debug for Permit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Permit").field(&self.amount).finish()
    }
}

#[cfg(test)]
mod tests {
    use std::iter::from_fn;

    use futures::FutureExt;

    use super::*;

    const LARGE: AccountId = AccountId { store: 0, purpose: Purpose::Buffer, small: false };

    fn take_all(budget: &Budget, account: AccountId) -> Vec<Permit> {
        from_fn(|| budget.take(account, 1).now_or_never()).collect()
    }

    #[tokio::test]
    async fn an_oversized_item_runs_alone_but_small_ones_pass() {
        let budget = Budget::new(1 << 20);
        let mut huge = budget.take(LARGE, u64::MAX).await;
        let mut second = Box::pin(budget.take(LARGE, u64::MAX));
        assert!((&mut second).now_or_never().is_none());
        assert!(budget.take(LARGE, 100 << 10).now_or_never().is_none());
        assert!(budget.take(AccountId { small: true, ..LARGE }, 10 << 10).now_or_never().is_some());
        huge.shrink_to(1);
        assert!(second.now_or_never().is_some());
        assert!(budget.take(LARGE, 100 << 10).now_or_never().is_some());
    }

    #[tokio::test]
    async fn each_store_leaves_some_for_the_next_and_each_purpose_gets_one() {
        let budget = Budget::new(80);
        let held = [0, 1, 2, 3].map(|store| take_all(&budget, AccountId { store, ..LARGE }));
        assert_eq!(held.each_ref().map(Vec::len), [71, 8, 1, 0]);
        assert_eq!(take_all(&budget, AccountId { purpose: Purpose::Body, ..LARGE }).len(), 1);
    }

    /// The most items of 4 MiB that are held at once, if each is held for `millis`.
    async fn most_held(millis: u64, assured: u64, waits_on_network: bool) -> u64 {
        let (budget, most) = (Budget::with_window(288 << 20, 16 << 20), std::cell::Cell::new(0));
        let transfer = async |_| {
            let _permit = budget.take_widening(LARGE, 4 << 20, assured, || waits_on_network).await;
            most.set(most.get().max(budget.0.state.lock().used >> 22));
            tokio::time::sleep(Duration::from_millis(millis)).await;
        };
        futures::future::join_all((0..200).map(transfer)).await;
        most.get()
    }

    #[tokio::test(start_paused = true)]
    async fn a_window_widens_only_while_its_store_is_the_bottleneck() {
        assert_eq!(most_held(20, 0, true).await, 4);
        assert_eq!(most_held(1000, 0, false).await, 4);
        assert_eq!(most_held(1000, 0, true).await, 64);
        assert_eq!(most_held(20, u64::MAX, false).await, 64);
        assert_eq!(most_held(20, 40 << 20, true).await, 10);
        assert_eq!(most_held(1000, 40 << 20, true).await, 64);
    }

    #[tokio::test]
    async fn a_cancelled_wait_keeps_nothing_whether_it_was_granted_or_not() {
        let budget = Budget::new(2);
        let mut held = take_all(&budget, LARGE);
        let mut waits = [0, 1].map(|_| Box::pin(budget.take(LARGE, 1)));
        assert!(waits.iter_mut().all(|wait| wait.now_or_never().is_none()));
        assert!(held[0].is_wanted());
        held.pop();
        drop(waits);
        assert!(!held[0].is_wanted());
        assert_eq!(take_all(&budget, LARGE).len(), 1);
    }
}
