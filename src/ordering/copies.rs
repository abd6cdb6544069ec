//! Finds equal rows from given distances, where there are no features to compare.
//!
//! Rows are equal if their distance is zero, or is only the rounding error of the program that
//! computed it. Such an error shows in one of three ways. It is no more than the row's distance to
//! itself. Or it is the row's least distance, and the next one is vastly larger. Or it is a few
//! steps of single precision, as `1 - similarity` leaves them.

use super::ClusterOrder;
use crate::index::rows::Tolerance;
use crate::input::NONE;
use crate::runtime::memory;
use crate::{Result, Sparse};

/// How many times larger than a rounding error the next distance must be.
const GAP: f64 = 1e4;

/// The step of single precision just below one.
const STEP: f64 = f32::EPSILON as f64 / 2.0;

/// Rows are shown to it in the order of their visits.
pub(crate) struct Copies {
    /// By row: its first copy, or [`NONE`] if that is not known yet.
    firsts: Vec<u32>,
    tolerance: f64,
}

impl Copies {
    pub fn new(rows: usize, tolerance: Tolerance) -> Result<Self> {
        memory::expect(rows, size_of::<u32>())?;
        Ok(Self { firsts: vec![NONE; rows], tolerance: tolerance.0 })
    }

    /// Lets `row` claim the unvisited rows that equal it. `nearest` is its least distance to
    /// another row, and `distances` gives them all.
    pub fn visit(
        &mut self,
        row: u32,
        nearest: f64,
        distances: impl Iterator<Item = (u32, f64)> + Clone,
    ) {
        let first = &mut self.firsts[row as usize];
        *first = if *first == NONE { row } else { *first };
        if *first != row || nearest > self.tolerance {
            return;
        }
        let others = distances.clone().filter(|&(other, _)| other != row);
        let least_above = |bound: f64| {
            let above = others.clone().map(|(_, distance)| distance).filter(|&at| at > bound);
            above.fold(f64::INFINITY, f64::min)
        };
        let (least, own) = (least_above(0.0), distances.clone().find(|&(other, _)| other == row));
        let next = least_above(least);
        let error = if next.is_finite() && next >= GAP * least { least } else { 0.0 };
        let is_steps = |&distance: &f64| distance <= 8.0 * STEP && (distance / STEP).fract() == 0.0;
        let steps = others.clone().map(|(_, distance)| distance).filter(is_steps);
        let errors = steps.chain([error, own.map_or(0.0, |(_, distance)| distance)]);
        let radius = errors.filter(|&error| error <= self.tolerance).fold(0.0, f64::max);
        for (other, _) in others.filter(|&(_, distance)| distance <= radius) {
            let first = &mut self.firsts[other as usize];
            *first = if *first == NONE { row } else { *first };
        }
    }

    /// [`ClusterOrder::first_copies`]. A distance that skips missing values can be zero between
    /// rows that differ, which their core distances then show.
    pub fn finish(mut self, core_distances: &[f64]) -> Vec<u32> {
        for (row, first) in self.firsts.iter_mut().enumerate() {
            let [own, other] = [core_distances[row], core_distances[*first as usize]];
            let agree = own == other || (own - other).abs() <= self.tolerance;
            *first = if agree { *first } else { row as u32 };
        }
        if self.firsts.iter().zip(0..).all(|(&first, row)| first == row) {
            self.firsts = Vec::new();
        }
        self.firsts
    }
}

/// [`ClusterOrder::first_copies`] for the walk over a graph of distances.
pub(crate) fn copies_in_graph(graph: Sparse, order: &ClusterOrder) -> Result<Vec<u32>> {
    let mut copies = Copies::new(graph.rows(), Tolerance::of(graph.values()))?;
    for &row in &order.ordering {
        let (others, distances) = graph.row(row);
        let entries = others.iter().copied().zip(distances.iter().copied());
        copies.visit(row as u32, 0.0, entries);
    }
    Ok(copies.finish(&order.core_distances))
}
