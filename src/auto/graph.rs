//! The graph that links each distinct point to its nearest few.
//!
//! Copies are one point here, so no number of them can crowd a list. A point *counts* if it has
//! weight and is the first of its copies. Other points have lists, but are in none.

use crate::graph::UnionFind;
use crate::input::NONE;
use crate::neighbours::{Density, Run};
use crate::points::Masses;
use crate::runtime::{Workers, prefetch, spans};
use crate::space::{Neighbour, Neighbours, View};
use crate::{Optics, Result};

/// The longest list. Fifteen neighbours measure a density to within a quarter, and seldom reach
/// across the gap between two curves. Twelve and twenty did about as well in `benches/quality.py`.
pub(super) const MOST_NEIGHBOURS: usize = 15;

/// Points in one task of a pass over the lists.
pub(super) const TASK: usize = 2048;

/// If this share of the points breaks the triangle inequality, distances are taken to be squares.
const BROKEN_SHARE: f64 = 0.001;

#[derive(Clone, Copy, bytemuck::Zeroable)]
#[repr(C)]
struct List {
    /// Nearest first, and then [`NONE`].
    points: [u32; MOST_NEIGHBOURS],
    len: u32,
    distances: [f64; MOST_NEIGHBOURS],
}

/// A link as one of its ends sees it.
#[derive(Clone, Copy, bytemuck::Zeroable)]
pub(crate) struct Link {
    pub to: u32,
    /// Whether each end lists the other.
    pub is_mutual: bool,
    pub distance: f64,
}

pub(crate) struct Graph<'a> {
    /// The length of a full list.
    pub neighbours: usize,
    /// By point: the weight of all its copies, or zero if it does not count.
    pub weights: Vec<f64>,
    /// The number of points that count.
    pub counted: usize,
    /// By point: its first row, which decides ties.
    pub rows: &'a [u32],
    /// By point: the first of its copies.
    pub originals: Vec<u32>,
    /// Whether the distances here are the square roots of the metric's.
    is_rooted: bool,
    lists: Vec<List>,
    /// By point: a bit for each entry of its list that lists it in return.
    mutual: Vec<u16>,
    /// By point: the links from those that list it, and that it does not list.
    incoming: Run<Link>,
}

impl<'a> Graph<'a> {
    /// `first_copies` is by row, and empty if no point repeats another. Lists are no longer than
    /// `most`, nor than the square root of the number of points, so that they stay local.
    pub fn new(
        space: &'a View,
        first_copies: &[u32],
        most: usize,
        optics: &Optics,
        workers: &Workers,
    ) -> Result<Self> {
        let (rows, len) = (&space.groups.first_rows[..], space.groups.first_rows.len());
        let originals = workers.tabulate(len, |point| {
            let first = first_copies.get(rows[point] as usize);
            first.map_or(point as u32, |&row| space.groups.points[row as usize])
        })?;
        let mut weights = workers.tabulate(len, |_| 0.0)?;
        for (point, &original) in (0..).zip(&originals) {
            weights[original as usize] += space.masses.of(point) / space.masses.of_weight(1);
        }
        let counted = weights.iter().filter(|&&weight| weight > 0.0).count();
        let neighbours =
            most.min((counted as f64).sqrt().ceil() as usize).min(counted.saturating_sub(1));

        let mut ones = Masses::equal(counted);
        if counted < len {
            ones = ones.regrouped(workers.tabulate(len, |point| f64::from(weights[point] > 0.0))?);
        }
        let density = Density::new(neighbours + 1, f64::INFINITY, &ones, space.scale);
        let search =
            Neighbours::new(space, &density, optics.stored_limit(space, &density), workers)?;
        let mut lists = search.map("nearest neighbours", |point, found| {
            let others = found.iter().filter(|other| {
                let to = other.point as usize;
                to != point && weights[to] > 0.0 && { other.distance }.is_finite()
            });
            List::of_nearest(others, neighbours.max(1))
        })?;
        drop(search);

        let is_rooted = are_squares(&lists, &weights, neighbours, counted);
        if is_rooted {
            workers.map(lists.chunks_mut(TASK), |lists| {
                let distances = lists.iter_mut().flat_map(|list| &mut list.distances);
                distances.for_each(|distance| *distance = distance.sqrt());
                Ok(())
            })?;
        }
        let (mutual, incoming) = reverse(&lists, workers)?;
        Ok(Self {
            neighbours,
            weights,
            counted,
            rows,
            originals,
            is_rooted,
            lists,
            mutual,
            incoming,
        })
    }

    pub fn len(&self) -> usize {
        self.lists.len()
    }

    #[inline(always)]
    pub fn counts(&self, point: usize) -> bool {
        self.weights[point] > 0.0
    }

    /// The distances of a point's list, in ascending order.
    #[inline(always)]
    pub fn distances(&self, point: usize) -> &[f64] {
        self.lists[point].distances()
    }

    /// The links to the points of its list, nearest first.
    #[inline(always)]
    pub fn list(&self, point: usize) -> impl ExactSizeIterator<Item = Link> + Clone {
        let (list, mutual) = (&self.lists[point], self.mutual[point]);
        list.points.iter().zip(list.distances()).enumerate().map(move |(at, (&to, &distance))| {
            Link { to, is_mutual: mutual >> at & 1 == 1, distance }
        })
    }

    /// The links from the points that list this one, and that it does not list.
    #[inline(always)]
    pub fn incoming(&self, point: usize) -> &[Link] {
        self.incoming.list(point)
    }

    /// All links of a point, whichever end lists the other.
    #[inline(always)]
    pub fn links(&self, point: usize) -> impl Iterator<Item = Link> + Clone {
        self.list(point).chain(self.incoming(point).iter().copied())
    }

    /// Prepares for reading a point's list.
    #[inline(always)]
    pub fn prefetch(&self, point: usize) {
        let list = &self.lists[point];
        prefetch(&list.points);
        prefetch(&list.distances[0]);
        prefetch(&list.distances[MOST_NEIGHBOURS / 2]);
    }

    /// A distance of this graph in the metric's own unit.
    #[inline(always)]
    pub fn in_metric(&self, distance: f64) -> f64 {
        if self.is_rooted { distance * distance } else { distance }
    }

    /// The inverse of [`Self::in_metric`].
    pub fn in_graph(&self, distance: f64) -> f64 {
        if self.is_rooted { distance.sqrt() } else { distance }
    }

    /// Splits each part into the pieces that its own links hold together. Returns each point's
    /// piece, which is [`NONE`] if its part is, and each piece's number of points.
    pub fn pieces(&self, parts: &[u32], workers: &Workers) -> Result<(Vec<u32>, Vec<u32>)> {
        let sets = UnionFind::new(self.len(), workers)?;
        workers.map(spans(self.len(), TASK), |points| {
            for point in points.filter(|&point| parts[point] != NONE) {
                for Link { to, is_mutual, .. } in self.list(point) {
                    if parts[to as usize] == parts[point] && (!is_mutual || to < point as u32) {
                        sets.merge(point as u32, to);
                    }
                }
            }
            Ok(())
        })?;
        Ok(sets.into_labels(|point| u32::from(parts[point] != NONE)))
    }
}

impl List {
    /// The `most` nearest of `others`. Of equally near ones, the earlier is kept.
    #[inline(always)]
    fn of_nearest<'n>(mut others: impl Iterator<Item = &'n Neighbour>, most: usize) -> Self {
        let (mut points, mut distances) = ([NONE; MOST_NEIGHBOURS], [0.0; MOST_NEIGHBOURS]);
        let mut found = [Neighbour { distance: 0.0, point: NONE }; MOST_NEIGHBOURS];
        let len = found[..most].iter_mut().zip(&mut others).map(|(slot, &at)| *slot = at).count();
        // Counting the nearer ones takes no branch, and so is quicker than a sort.
        let mut keys = [f64::INFINITY; MOST_NEIGHBOURS + 1];
        keys.iter_mut().zip(&found[..len]).for_each(|(key, at)| *key = at.distance);
        for &Neighbour { distance, point } in &found[..len] {
            let mut at = keys.iter().filter(|&&key| key < distance).count();
            while points[at] != NONE {
                at += 1;
            }
            (points[at], distances[at]) = (point, distance);
        }
        // There are more only where some tie with the last.
        for &Neighbour { distance, point } in others {
            let at = distances[..len].partition_point(|&nearer| nearer <= distance);
            if at < len {
                points.copy_within(at..len - 1, at + 1);
                distances.copy_within(at..len - 1, at + 1);
                (points[at], distances[at]) = (point, distance);
            }
        }
        Self { points, len: len as u32, distances }
    }

    #[inline(always)]
    fn distances(&self) -> &[f64] {
        &self.distances[..self.len as usize]
    }
}

/// Whether distances grow like squares, as cosine distances do, however they were given. Under a
/// true metric, the lists of two points differ in reach by no more than the points' distance.
fn are_squares(lists: &[List], weights: &[f64], neighbours: usize, counted: usize) -> bool {
    let reach = |list: &List| list.distances().get(neighbours.checked_sub(1)?).copied();
    let breaks = |(list, &weight): (&List, &f64)| {
        let (own, other) = (reach(list)?, reach(&lists[list.points[0] as usize])?);
        // Points on a line meet the bound exactly, so rounding needs some room.
        (weight > 0.0 && (own - other).abs() > list.distances[0] + 1e-3 * own).then_some(())
    };
    lists.iter().zip(weights).filter_map(breaks).count() as f64 > BROKEN_SHARE * counted as f64
}

/// [`Graph::mutual`] and [`Graph::incoming`].
fn reverse(lists: &[List], workers: &Workers) -> Result<(Vec<u16>, Run<Link>)> {
    let mutual = workers.tabulate(lists.len(), |point| {
        let is_listed = |to: u32| {
            lists[to as usize].points.iter().fold(false, |any, &back| any | (back == point as u32))
        };
        let others = lists[point].points[..lists[point].len as usize].iter().enumerate();
        others.fold(0, |bits, (at, &to)| bits | u16::from(is_listed(to)) << at)
    })?;
    let one_sided = (0..).zip(lists.iter().zip(&mutual)).flat_map(|(from, (list, &mutual))| {
        let mut bits = !mutual & ((1 << list.len) - 1);
        std::iter::from_fn(move || {
            let at = bits.trailing_zeros() as usize;
            bits &= bits.checked_sub(1)?;
            let link = Link { to: from, is_mutual: false, distance: list.distances[at] };
            Some((list.points[at] as usize, link))
        })
    });
    let incoming = Run::grouped(lists.len(), one_sided)?;
    Ok((mutual, incoming))
}
