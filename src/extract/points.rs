//! A cluster order in which equal rows are one point, with their summed weight.
//!
//! The extractions that measure density work on this view. So equal rows get equal labels, and a
//! whole weight gives what that many copies give.

use std::borrow::Cow;

use super::checks::{check_len, check_rows};
use super::extractor::in_pieces;
use super::{Clustering, Extractor, Node};
use crate::error::ensure;
use crate::input::NONE;
use crate::points::Masses;
use crate::runtime::{Workers, memory};
use crate::{OptionalIndex, Result};

/// The fields of a [`ClusterOrder`](crate::ClusterOrder), by point. Without copies, each row is
/// its own point, and the arrays are borrowed.
pub(super) struct Points<'a> {
    pub ordering: Cow<'a, [usize]>,
    pub core_distances: Cow<'a, [f64]>,
    pub reachability: Cow<'a, [f64]>,
    pub predecessor: Cow<'a, [OptionalIndex]>,
    pub masses: Masses,
    /// The point of each row. It is empty if no row repeats.
    of_rows: Vec<u32>,
}

impl<'a> Points<'a> {
    /// The ordering and the distances of `order` must have been checked.
    pub fn new(order: &Extractor<'a>, workers: &Workers) -> Result<Self> {
        check_rows("predecessor", order.predecessor, order.len())?;
        let masses = Masses::of_rows(order.sample_weight, order.len())?;
        let Some((first_rows, of_rows)) = order.distinct_rows(workers)? else {
            return Ok(Self {
                ordering: order.ordering.into(),
                core_distances: order.core_distances.into(),
                reachability: order.reachability.into(),
                predecessor: order.predecessor.into(),
                masses,
                of_rows: Vec::new(),
            });
        };
        let len = first_rows.len();
        let mut sums = vec![0.0; len];
        (0..).zip(&of_rows).for_each(|(row, &point)| sums[point as usize] += masses.of(row));
        let gather = |values: &[f64]| workers.tabulate(len, |at| values[first_rows[at] as usize]);
        let predecessor = workers.tabulate(len, |point| {
            let row = order.predecessor[first_rows[point] as usize];
            row.get().map(|row| of_rows[row] as usize).into()
        })?;
        Ok(Self {
            ordering: (0..len).collect(),
            core_distances: gather(order.core_distances)?.into(),
            reachability: gather(order.reachability)?.into(),
            predecessor: predecessor.into(),
            masses: masses.regrouped(sums),
            of_rows,
        })
    }

    pub fn len(&self) -> usize {
        self.ordering.len()
    }

    /// Gives each row the value of its point.
    pub fn by_row<T>(&self, values: Vec<T>, workers: &Workers) -> Result<Vec<T>>
    where
        T: Copy + bytemuck::Zeroable + Send + Sync,
    {
        if self.of_rows.is_empty() {
            return Ok(values);
        }
        workers.tabulate(self.of_rows.len(), |row| values[self.of_rows[row] as usize])
    }

    /// Turns a clustering of the points into one of the rows, whose ordering is given.
    pub fn spread(
        &self,
        clustering: Clustering,
        ordering: &[usize],
        workers: &Workers,
    ) -> Result<Clustering> {
        if self.of_rows.is_empty() {
            return Ok(clustering);
        }
        let Clustering { labels, owners, mut nodes, probabilities, is_regrouped } = clustering;
        let owners = self.by_row(owners, workers)?;
        measure(&mut nodes, &owners, ordering, workers)?;
        (0..nodes.len()).rev().for_each(|child| add_to_parent(&mut nodes, child));
        let probabilities = probabilities.map(|values| self.by_row(values, workers)).transpose()?;
        Ok(Clustering {
            labels: self.by_row(labels, workers)?,
            owners,
            nodes,
            probabilities,
            is_regrouped,
        })
    }
}

/// Sets each node's span and size to those of the items that it owns.
pub(super) fn measure(
    nodes: &mut [Node],
    owners: &[i32],
    ordering: &[usize],
    workers: &Workers,
) -> Result<()> {
    nodes.iter_mut().for_each(|node| (node.span, node.size) = ([usize::MAX, 0], 0));
    in_pieces(ordering.len(), workers, |positions| {
        for position in positions {
            if let Some(node) = nodes.get_mut(owners[ordering[position]] as usize) {
                (node.span, node.size) = ([node.span[0].min(position), position], node.size + 1);
            }
        }
    })
}

/// Adds the span and the size of a node to its parent's.
pub(super) fn add_to_parent(nodes: &mut [Node], child: usize) {
    if let Node { parent: Some(parent), span, size, .. } = nodes[child] {
        let node = &mut nodes[parent];
        node.span = [node.span[0].min(span[0]), node.span[1].max(span[1])];
        node.size += size;
    }
}

impl Extractor<'_> {
    /// The first row of each point, in the order of their visits, and the point of each row.
    /// `None` if no row repeats.
    ///
    /// A row also repeats the one that it is linked to at level zero. That covers rows which differ
    /// though their distance rounds to zero, and orders that do not list their copies.
    fn distinct_rows(&self, workers: &Workers) -> Result<Option<(Vec<u32>, Vec<u32>)>> {
        let (len, copies) = (self.len(), self.first_copies);
        let has_zeros = self.reachability.iter().fold(false, |any, &level| any | (level == 0.0));
        if copies.is_empty() && !has_zeros {
            return Ok(None);
        }
        if !copies.is_empty() {
            check_len("first_copies", copies.len(), len)?;
        }
        memory::expect(len, 64)?;
        // Each entry names an earlier row at first, and then its point.
        let mut points = workers.tabulate(len, |row| match copies.get(row) {
            Some(&first) if first as usize != row => first,
            _ if self.reachability[row].max(self.core_distances[row]) == 0.0 => {
                self.predecessor[row].0 as u32
            }
            _ => NONE,
        })?;
        let (mut first_rows, mut are_rows) = (Vec::new(), true);
        in_pieces(len, workers, |positions| {
            for &row in &self.ordering[positions] {
                points[row] = match points[row] {
                    NONE => {
                        first_rows.push(row as u32);
                        first_rows.len() as u32 - 1
                    }
                    earlier => points.get(earlier as usize).copied().unwrap_or(NONE),
                };
                are_rows &= (points[row] as usize) < first_rows.len();
            }
        })?;
        ensure!(are_rows, "a row must come after the one that it repeats");
        Ok(Some((first_rows, points)))
    }
}
