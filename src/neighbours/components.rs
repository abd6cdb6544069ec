//! The question that a round of the spanning tree puts to an index: which edges leave each
//! component most cheaply?
//!
//! An edge weighs its mutual reachability key: the largest of its key and its ends' core keys.
//! Indexes look only for *unlisted* edges, whose key exceeds both core keys and so is their weight.
//! But if some lists are missing, the tree looks for the others too, and needs none of their ties.

use std::sync::atomic::{AtomicI32, AtomicU64, Ordering::Relaxed};

use super::{Budget, Density, Floors, MergeHistory, Ties};
use crate::Result;
use crate::runtime::memory;

#[derive(Debug, Clone, Copy, serde::Serialize, serde::Deserialize)]
pub(crate) struct Edge {
    pub from: u32,
    pub to: u32,
    pub key: f64,
}

pub(crate) struct Components<'a> {
    pub density: Density<'a>,
    pub budget: &'a Budget,
    pub core_keys: &'a [f64],
    pub floors: &'a Floors,
    /// Each point's component; [`NONE`](crate::input::NONE) for a point that is not core.
    pub labels: &'a [u32],
    pub history: &'a MergeHistory<'a>,
    /// Each point's first row.
    pub rows: &'a [u32],
    /// The bits of the least weight yet seen to leave each component.
    pub lightest: &'a [AtomicU64],
    /// For each point, a [`coarse`] lower bound on its unlisted edges to other components.
    pub point_floors: &'a [AtomicI32],
    /// Whether every neighbourhood is stored.
    pub are_lists_whole: bool,
    /// Whether the sources of tied edges can be looked up after the walk.
    pub may_leave_ties: bool,
}

impl Components<'_> {
    #[inline(always)]
    pub fn lightest(&self, component: u32) -> f64 {
        f64::from_bits(self.lightest[component as usize].load(Relaxed))
    }

    /// Records an edge out of `component`. Returns whether it is lighter than all before it.
    #[inline(always)]
    pub fn lower(&self, component: u32, weight: f64) -> bool {
        weight < self.lightest(component)
            && self.lightest[component as usize].fetch_min(weight.to_bits(), Relaxed)
                > weight.to_bits()
    }

    /// Records that no unlisted edge from `point` to another component is below `floor`.
    #[inline(always)]
    pub fn raise_floor(&self, point: u32, floor: f64) {
        // Only one task searches from a point.
        let known = &self.point_floors[point as usize];
        known.store(coarse(floor.max(0.0)).max(known.load(Relaxed)), Relaxed);
    }

    /// Edges from `point` that are heavier than this are of no interest.
    #[inline(always)]
    pub fn bound(&self, point: u32) -> f64 {
        self.density.bound(self.lightest(self.labels[point as usize]))
    }

    /// Whether an edge is as light as its component's lightest, or ties with that. The bound lets a
    /// few more levels through, which hold many edges where keys are large beside their differences.
    #[inline(always)]
    pub fn is_lightest(&self, edge: Edge) -> bool {
        let lightest = self.lightest(self.labels[edge.from as usize]);
        edge.key <= self.density.bound(lightest) && self.density.reaches(lightest, edge.key)
    }

    #[inline(always)]
    pub fn is_unlisted(&self, edge: Edge) -> bool {
        edge.key > self.core_keys[edge.from as usize] && edge.key > self.core_keys[edge.to as usize]
    }
}

/// The upper half of a key's bits. A larger key never has a smaller one, and that of -1 is below all.
#[inline(always)]
pub(crate) fn coarse(key: f64) -> i32 {
    (key.to_bits() >> 32) as i32
}

/// What one task of a search has found.
#[derive(Debug, Default)]
pub(crate) struct Findings {
    /// Unlisted edges that were within their component's bound when they were met.
    pub edges: Vec<Edge>,
    /// Whether edges were left out that tie with one of these and share an end with it.
    pub has_left_ties: bool,
    /// How many of the edges have been charged to the budget.
    charged: usize,
    /// How many edges have been turned away although they were within the bound.
    pub(crate) needless: usize,
    /// Kept once two edges have tied.
    pub(crate) ties: Option<Ties>,
}

impl Findings {
    /// Records an unlisted edge between two components.
    #[inline(always)]
    pub fn record(&mut self, edge: Edge, components: &Components) {
        if self.ties.is_none() && self.edges.last().is_some_and(|last| last.key == edge.key) {
            self.ties = Some(Ties::new());
        }
        if !components.is_lightest(edge)
            || self.ties.as_mut().is_some_and(|ties| ties.is_beaten(edge, components))
        {
            self.needless += 1;
            return;
        }
        components.lower(components.labels[edge.from as usize], edge.key);
        self.edges.push(edge);
    }

    /// Drops the edges that lighter ones have overtaken, if many have piled up or `finally`, and
    /// charges the rest to the budget.
    pub fn tidy(&mut self, components: &Components, finally: bool) -> Result<()> {
        if finally || self.edges.len() > 2 * self.charged + 4096 {
            self.edges.retain(|&edge| components.is_lightest(edge));
            components.budget.spend(self.edges.len().saturating_sub(self.charged) * EDGE_COST);
            self.charged = self.charged.max(self.edges.len());
            memory::expect(self.edges.len(), 4 * size_of::<Edge>())?;
        }
        if finally {
            self.ties = None;
        }
        Ok(())
    }
}

/// An explicit edge is stored with its key in both directions, which takes the memory of this many
/// entries of a neighbour list.
pub(crate) const EDGE_COST: usize = 4;
