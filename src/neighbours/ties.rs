//! Drops the tied spanning-tree edges that the walk cannot take. Whole numbers can make millions.
//!
//! # Which ties are needless
//!
//! Fix a level, and call some points a *part* if paths below that level join them. Once the walk has
//! entered a part, it has a lower offer for some point of it until it has visited them all. So when it
//! takes an edge of that level between two parts, one is wholly visited and the other untouched. All the
//! edges between them have then been offered, and the one into the lowest row wins. After that the second
//! part is visited too, and the other edges are of no use.
//!
//! Either part may come first, so an edge is needed only if it has the lowest row on one side or the
//! other. Say one part has the rows 3 and 8, another has 5 and 6, and all four edges between them tie.
//!
//! | edge | |
//! |---|---|
//! | 3–5 | kept: the walk crosses into 5, or the other way into 3 |
//! | 8–5 | kept: 8 is the predecessor of 5 if it is visited before 3 |
//! | 3–6 | kept: 6 is the predecessor of 3 if it is visited before 5 |
//! | 8–6 | dropped |
//!
//! # Where the parts come from
//!
//! The rounds of the spanning tree supply them. A part need not be as large as it could be: smaller ones
//! only keep more edges. `graph/spanning.rs` shows two things. A point reaches the root of its component by
//! edges no heavier than its core distance and the merges that it has been through. And an edge out of the
//! component is at least as heavy as each merge of its end.
//!
//! - If the edge is heavier than all those merges, its end reaches the root below the edge's level. All
//!   such points of the component are one part, which is named after the component.
//! - If it ties with the last merges, the same holds for the component that held the end before them, and
//!   the part is named after that.
//!
//! Say component A has merged at 2 into B, and B at 5 into C. For an edge at 7 out of C, a point of A is
//! in the part C. For an edge at 5, it is in the part B. All points of a basin merge together, so it is
//! enough to record this by basin.

use super::{Components, Edge};
use crate::Result;
use crate::metric::scale::Scale;
use crate::runtime::Workers;

/// Pairs of parts whose ties a task remembers. Nearby searchers meet the same few.
const SLOTS: usize = 1024;

/// How the basins (see [`crate::graph`]) have merged so far.
pub(crate) struct MergeHistory<'a> {
    /// By point.
    basins: &'a [u32],
    /// By basin.
    histories: Vec<BasinHistory>,
    /// The components of all earlier rounds, after which this round's are named.
    named: usize,
    scale: Scale,
}

#[derive(Clone, Copy, bytemuck::Zeroable)]
struct BasinHistory {
    /// A bound on the keys that tie with the basin's heaviest merge.
    merged_at: f64,
    /// The name of its component before the merges of that level.
    before: usize,
    component: u32,
}

impl<'a> MergeHistory<'a> {
    pub fn new(basins: &'a [u32], count: usize, scale: Scale, workers: &Workers) -> Result<Self> {
        let alone =
            |basin| BasinHistory { merged_at: -1.0, before: basin, component: basin as u32 };
        Ok(Self { basins, histories: workers.tabulate(count, alone)?, named: 0, scale })
    }

    /// Ends a round. `weight` gives that of a component's lightest edge, unless it rested, and
    /// `renamed` its number in the next round.
    pub fn record(
        &mut self,
        weight: impl Fn(u32) -> Option<f64> + Sync,
        renamed: &[u32],
        workers: &Workers,
    ) -> Result<()> {
        workers.map(self.histories.chunks_mut(1 << 14), |histories| {
            for history in histories {
                if let Some(weight) = weight(history.component) {
                    history.before = history.part_below(weight, self.named);
                    history.merged_at = self.scale.above_ties(weight).max(history.merged_at);
                }
                history.component = renamed[history.component as usize];
            }
            Ok(())
        })?;
        self.named += renamed.len();
        Ok(())
    }
}

impl BasinHistory {
    /// The largest known part below `key`, the weight of an edge out of the basin's component.
    #[inline(always)]
    fn part_below(&self, key: f64, named: usize) -> usize {
        if key > self.merged_at { named + self.component as usize } else { self.before }
    }
}

/// What the core points of a node of the tree have in common.
#[derive(Clone, Copy, bytemuck::Zeroable)]
pub(crate) struct NodeHistory {
    /// The least and the greatest of each of these.
    merged_at: [f64; 2],
    before: [usize; 2],
    component: [u32; 2],
    pub lowest_row: u32,
}

impl NodeHistory {
    pub fn of(point: usize, components: &Components) -> Self {
        let MergeHistory { basins, histories, .. } = components.history;
        match histories.get(basins[point] as usize) {
            Some(history) => Self {
                merged_at: [history.merged_at; 2],
                before: [history.before; 2],
                component: [history.component; 2],
                lowest_row: components.rows[point],
            },
            None => Self {
                merged_at: [f64::INFINITY, -1.0],
                before: [usize::MAX, 0],
                component: [u32::MAX, 0],
                lowest_row: u32::MAX,
            },
        }
    }

    pub fn merge(self, other: Self) -> Self {
        fn range<T: PartialOrd + Copy>([a, b]: [T; 2], [c, d]: [T; 2]) -> [T; 2] {
            [if a < c { a } else { c }, if b > d { b } else { d }]
        }
        Self {
            merged_at: range(self.merged_at, other.merged_at),
            before: range(self.before, other.before),
            component: range(self.component, other.component),
            lowest_row: self.lowest_row.min(other.lowest_row),
        }
    }

    /// [`BasinHistory::part_below`], if it is the same for all the points.
    fn part_below(&self, key: f64, named: usize) -> Option<usize> {
        if key > self.merged_at[1] {
            (self.component[0] == self.component[1]).then(|| named + self.component[0] as usize)
        } else {
            (key <= self.merged_at[0] && self.before[0] == self.before[1]).then_some(self.before[0])
        }
    }
}

/// The edges of one level between two parts.
#[derive(Debug, Clone, Copy, Default)]
struct Tie {
    parts: [usize; 2],
    level: f64,
    lowest_rows: [u32; 2],
}

/// The ties that one task has met.
#[derive(Debug)]
pub(crate) struct Ties {
    slots: Vec<Tie>,
    /// How many edges have tied with an earlier one.
    pub count: usize,
}

impl Ties {
    pub fn new() -> Self {
        Self { slots: vec![Tie::default(); SLOTS], count: 0 }
    }

    /// Whether edges that tie with this one have lower rows at both ends. Notes it if not.
    #[inline(always)]
    pub fn is_beaten(&mut self, edge: Edge, components: &Components) -> bool {
        let MergeHistory { basins, histories, named, scale } = components.history;
        let (ends, level) = ([edge.from as usize, edge.to as usize], scale.level(edge.key));
        let parts = ends.map(|end| histories[basins[end] as usize].part_below(edge.key, *named));
        let rows = ends.map(|end| components.rows[end]);
        let tie = &mut self.slots[slot_of_pair(parts.map(|part| part as u32), SLOTS)];
        let is_known = tie.parts == parts && tie.level == level;
        self.count += usize::from(is_known);
        if is_known && rows[0] > tie.lowest_rows[0] && rows[1] > tie.lowest_rows[1] {
            return true;
        }
        // An end whose core distance ties with the edge does not lead into its part any sooner.
        let core_key = components.core_keys[ends[0]].max(components.core_keys[ends[1]]);
        if edge.key > scale.above_ties(core_key) {
            let lowest = if is_known { tie.lowest_rows } else { rows };
            let lowest_rows = [rows[0].min(lowest[0]), rows[1].min(lowest[1])];
            *tie = Tie { parts, level, lowest_rows };
        }
        false
    }

    /// Whether no edge from `point` into a node, of the level of `key`, has a lower row at either end
    /// than those noted. Such edges cannot change the order, but may name an earlier source.
    pub fn cover(
        &self,
        point: u32,
        node: &NodeHistory,
        key: f64,
        level: f64,
        components: &Components,
    ) -> bool {
        let MergeHistory { basins, histories, named, .. } = components.history;
        let own = histories[basins[point as usize] as usize].part_below(key, *named);
        node.part_below(key, *named).is_some_and(|other| {
            let tie = &self.slots[slot_of_pair([own as u32, other as u32], SLOTS)];
            (tie.parts, tie.level) == ([own, other], level)
                && components.rows[point as usize] >= tie.lowest_rows[0]
                && node.lowest_row >= tie.lowest_rows[1]
        })
    }
}

/// Where a table of `slots` entries keeps a pair of labels.
#[inline(always)]
pub(crate) fn slot_of_pair([a, b]: [u32; 2], slots: usize) -> usize {
    ((u64::from(a) << 32 | u64::from(b)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize % slots
}
