//! Gives up the tree's search for the spanning tree, once a scan would be quicker.
//!
//! A tree is chosen because it finds *near* neighbours quickly. But the spanning tree also needs the
//! edges between clusters, and for many tight clusters in many dimensions no box rules those out.
//! That shows only when the search is under way.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

/// A forecast counts on at most this many rounds like the current one. Later ones have few searchers.
const ROUNDS: usize = 3;

/// No forecast is trusted until a round has spent one part in this many of the limit.
const TRIAL: usize = 16;

/// A limit on the *visits* still to come, each of one query to one leaf. Past ones are sunk costs.
#[derive(Debug)]
pub(crate) struct VisitLimit {
    limit: usize,
    is_exceeded: AtomicBool,
}

pub(crate) struct Forecast<'a> {
    visit_limit: &'a VisitLimit,
    spent: AtomicUsize,
    /// The searches expected in this round and the later ones, and those done.
    expected: usize,
    done: AtomicUsize,
}

impl VisitLimit {
    pub fn new(limit: usize) -> Self {
        Self { limit, is_exceeded: AtomicBool::new(false) }
    }

    /// Whether the search is to be given up.
    #[inline(always)]
    pub fn is_exceeded(&self) -> bool {
        self.is_exceeded.load(Relaxed)
    }

    pub fn round(&self, searchers: usize, components: usize) -> Forecast<'_> {
        // A round leaves about a quarter of the components.
        let rounds = (components.ilog(4) as usize).clamp(1, ROUNDS);
        Forecast {
            visit_limit: self,
            spent: AtomicUsize::new(0),
            expected: searchers * rounds,
            done: AtomicUsize::new(0),
        }
    }
}

impl Forecast<'_> {
    /// Records finished searches, and gives up if those to come look like exceeding the limit.
    pub fn spend(&self, searches: usize, visits: usize) {
        let VisitLimit { limit, is_exceeded } = self.visit_limit;
        let spent = self.spent.fetch_add(visits, Relaxed) + visits;
        let done = self.done.fetch_add(searches, Relaxed) + searches;
        if spent > limit / TRIAL
            && (spent / done.max(1)).saturating_mul(self.expected - done) > *limit
        {
            is_exceeded.store(true, Relaxed);
        }
    }
}
