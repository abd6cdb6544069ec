//! What searches of dense rows cost, in nanoseconds. These are estimates; the `columns` group of
//! `cargo bench` shows whether they choose well.

use super::scan::{Squares, Width};
use crate::metric::kernel::Kernel;
use crate::metric::prepare::Geometry;
use crate::metric::scale::Shape;

/// Up to this many columns, screening a pair costs more than its product, so finer codes are free.
const ALWAYS_FINE_COLUMNS: usize = 24;

/// A tree holds the rows in float64, with boxes half that size. From this many columns a scan's balls
/// prune as well, on data where a tree can, in a tenth of the memory.
const NEVER_TREE_COLUMNS: usize = 129;

/// To multiply one column of a pair in 8-bit codes. Finer codes take as much again.
const BYTE_PRODUCT: f64 = 0.0024;

/// Storing neighbours is faster (the `min_samples` group of `cargo bench`), so memory sets these: half a
/// kilobyte a point, or 64 MB in all.
pub(crate) const STORED_NEIGHBOURS: usize = 128;
const ALWAYS_STORED: usize = 1 << 24;

/// The most neighbours to store for `len` points, where this many times 64 MB are worth it anyway.
pub(crate) fn stored_limit(len: usize, worth: usize) -> usize {
    (STORED_NEIGHBOURS * len).max(worth * ALWAYS_STORED)
}

pub(crate) struct Costs {
    columns: usize,
    is_coded: bool,
    /// To index a point in a tree.
    build: f64,
    /// For each query of a packet to visit a leaf.
    leaf: f64,
    /// To scan a pair.
    pair: f64,
    /// To get the exact key of a pair that the codes leave open.
    verification: f64,
}

impl Costs {
    pub fn of(geometry: &Geometry) -> Self {
        let (columns, is_coded) = (geometry.columns() as f64, Squares::of(geometry).is_some());
        let column_cost = match geometry.kernel {
            Kernel::Powers { p, .. } | Kernel::Periodic { p, .. }
                if Shape::root(p) == Shape::Root(p) =>
            {
                100.0
            }
            Kernel::Canberra { .. } => 3.0,
            _ => 1.0,
        };
        let pair = if is_coded {
            0.08 + 2.0 * BYTE_PRODUCT * columns
        } else {
            0.3 + 0.05 * columns * column_cost
        };
        // Wide leaves miss the cache, and make the spanning tree search as much again.
        let width_cost = 1.0 + columns.min(128.0) / 128.0;
        Self {
            columns: geometry.columns(),
            is_coded,
            build: 8.0 * columns,
            leaf: 4.0 + 0.9 * columns * column_cost * width_cost,
            pair,
            verification: 80.0 + 0.5 * columns,
        }
    }

    /// How many leaves a packet of queries may visit for the tree to beat a scan. Zero if even
    /// building the tree would cost a good part of the scan.
    pub fn affordable_leaves(&self, len: usize, min_samples: usize) -> usize {
        let (pairs, pools) =
            (3000.0 + 0.5 * len as f64 * self.pair, 100.0 * min_samples.saturating_sub(10) as f64);
        let is_hopeless =
            self.build > 0.07 * pairs || (self.is_coded && self.columns >= NEVER_TREE_COLUMNS);
        if is_hopeless { 0 } else { ((pairs + pools) / self.leaf) as usize }
    }

    /// The codes to try first.
    pub fn width(&self) -> Width {
        if self.columns <= ALWAYS_FINE_COLUMNS { Width::TwoBytes } else { Width::Byte }
    }

    /// How many needless verifications a point with so many pairs may have before finer codes are cheaper.
    pub fn affordable_verifications(&self, pairs: usize) -> usize {
        (pairs as f64 * BYTE_PRODUCT * self.columns as f64 / self.verification) as usize
    }
}
