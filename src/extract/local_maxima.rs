//! The cluster tree of Sander, Qin, Lu, Niu and Kovarsky (2003): the plot is split at its local
//! maxima, the highest first, wherever the parts lie well below the maximum.
//!
//! Three things are not in the paper. The plot is first cut before each infinite level. Parts that
//! are too small are left out of the test. And the right part loses its trailing run of levels above
//! the maximum, as the rising tail of a broad cluster would hide those inside it.
//!
//! The plot here has one position for each distinct point, which is as wide as the point's weight.
//! A heavy point is entered at its reachability, and goes on at its core distance if that is lower,
//! as its copies would.
//!
//! Every maximum is tried once, in the leaf that holds it by then, so time is O(n log n).

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use super::checks::check_cluster_size;
use super::piles::most_of_one_point;
use super::plot::highest;
use super::{Clustering, Extractor, Node, Plot};
use crate::Result;
use crate::error::ensure;
use crate::points::Masses;
use crate::runtime::{Workers, memory};

/// A node that splits at this share of its parent's split level, or above, hands over its children.
const SIMILAR_SPLIT: f64 = 0.9;

impl Extractor<'_> {
    /// The tree of valleys between the plot's local maxima, with a label for each leaf. A maximum
    /// splits a valley if the mean level on each side is at most `ratio` of it (0.75 in the paper).
    ///
    /// ```
    /// use optics_rs::{Dense, Optics};
    ///
    /// let order = Optics::new(2).fit(Dense::new(&[0., 1., 2., 10., 11., 12.], 1)?)?;
    /// assert_eq!(order.extract().local_maxima(2, 0.75)?.labels, [0, 0, 0, 1, 1, 1]);
    /// # Ok::<(), optics_rs::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `min_cluster_size` is below 2, or `ratio` is not above 0 and at most 1.
    pub fn local_maxima(&self, min_cluster_size: usize, ratio: f64) -> Result<Clustering> {
        check_cluster_size(min_cluster_size)?;
        ensure!(ratio > 0.0 && ratio <= 1.0, "ratio must be above 0 and at most 1, but is {ratio}");
        self.on_rows(|workers| {
            let points = self.points(workers)?;
            let plot = Plot::of_checked(&points.ordering, &points.reachability, workers)?;
            let core_at = |position: usize| points.core_distances[points.ordering[position]];
            let entry = most_of_one_point(&points.masses, self.min_samples);
            let widths = Widths::new(&points.masses, &points.ordering, entry);
            let areas = widths.areas(&plot.levels, core_at);
            let splitter = Splitter {
                levels: &plot.levels,
                areas: Sums::new(&areas),
                widths,
                core_at: &core_at,
                needed: points.masses.of_weight(min_cluster_size),
                ratio,
            };
            let mut nodes = splitter.nodes(workers)?;
            for node in nodes.iter_mut().filter(|node| node.span[0] == node.span[1]) {
                node.level = splitter.own_level(node.span[0]);
            }
            points.spread(plot.nest(nodes, workers)?, self.ordering, workers)
        })
    }
}

/// The widths of the positions on the plot.
struct Widths {
    /// The mass before each position, and then the total. It is empty if each mass is one.
    starts: Vec<f64>,
    /// The most of a position's width that has the height of its reachability.
    entry: f64,
}

impl Widths {
    fn new(masses: &Masses, ordering: &[usize], entry: f64) -> Self {
        if masses.are_equal() {
            return Self { starts: Vec::new(), entry };
        }
        let ends = ordering.iter().scan(0.0, |sum, &point| {
            *sum += masses.of(point as u32);
            Some(*sum)
        });
        Self { starts: std::iter::once(0.0).chain(ends).collect(), entry }
    }

    #[inline(always)]
    fn of(&self, range: Range<usize>) -> f64 {
        match self.starts.get(range.end) {
            Some(end) => end - self.starts[range.start],
            None => range.len() as f64,
        }
    }

    /// The width of a position after its entry.
    fn rest(&self, position: usize) -> f64 {
        (self.of(position..position + 1) - self.entry).max(0.0)
    }

    /// The area under each position.
    fn areas<'a>(&self, levels: &'a [f64], core_at: impl Fn(usize) -> f64) -> Cow<'a, [f64]> {
        if self.starts.is_empty() {
            return levels.into();
        }
        let area = |(at, level): (usize, &f64)| {
            let (level, rest) = (level.min(f64::MAX), self.rest(at));
            level * (self.of(at..at + 1) - rest) + level.min(core_at(at)) * rest
        };
        levels.iter().enumerate().map(area).collect()
    }

    /// The positions in `inner` that start within `reach` of where `position` does.
    #[inline(always)]
    fn window(&self, position: usize, reach: f64, inner: &Range<usize>) -> Range<usize> {
        let Some(&here) = self.starts.get(position) else {
            let (before, after) = (position - inner.start, inner.end - position - 1);
            let reach = reach as usize;
            return position - before.min(reach)..position + 1 + after.min(reach);
        };
        let starts = &self.starts[inner.clone()];
        inner.start + starts.partition_point(|&start| start < here - reach)
            ..inner.start + starts.partition_point(|&start| start <= here + reach)
    }
}

struct Splitter<'a> {
    levels: &'a [f64],
    areas: Sums<'a>,
    widths: Widths,
    core_at: &'a dyn Fn(usize) -> f64,
    /// The least mass of a cluster.
    needed: f64,
    ratio: f64,
}

/// A node that has not split so far.
struct Leaf {
    end: usize,
    /// Where the trailing run above the last maximum tried begins. It only ever moves left.
    tail: usize,
    /// The split level of its parent.
    above: Option<f64>,
}

impl Splitter<'_> {
    fn nodes(&self, workers: &Workers) -> Result<Vec<Node>> {
        let (mut leaves, mut maxima, mut start) = (BTreeMap::new(), Vec::new(), 0);
        // There are fewer leaves than this, and fewer inner nodes.
        let most = (self.widths.of(0..self.levels.len()) / self.needed) as usize;
        memory::expect(most.min(self.levels.len()), 4 * size_of::<Node>())?;
        for piece in self.levels.chunk_by(|_, &next| next < f64::INFINITY) {
            let end = start + piece.len();
            // A lone point holds together only if it is core.
            let is_lone = piece.len() == 1 && (self.core_at)(start).is_infinite();
            if self.widths.of(start..end) >= self.needed && !is_lone {
                leaves.insert(start, Leaf { end, tail: end, above: None });
                self.find_maxima(start + 1..end, &mut maxima);
                workers.advance(0)?;
            }
            start = end;
        }
        maxima.sort_unstable();

        let node = |start, end: usize| Node { span: [start, end - 1], ..Node::default() };
        let mut nodes = Vec::new();
        for (number, &(_, maximum)) in maxima.iter().enumerate() {
            if number % 1024 == 0 {
                workers.advance(0)?;
            }
            let level = self.levels[maximum];
            let holder = leaves.range_mut(..maximum).next_back();
            let Some((&start, leaf)) = holder.filter(|(_, leaf)| maximum < leaf.end) else {
                continue;
            };
            while self.levels[leaf.tail - 1] > level {
                leaf.tail -= 1;
            }
            let parts = [start..maximum, maximum..leaf.tail];
            let parts =
                parts.into_iter().filter(|part| self.widths.of(part.clone()) >= self.needed);
            if !self.is_significant(level, parts.clone()) {
                continue;
            }
            let above = leaf.above.filter(|above| level >= SIMILAR_SPLIT * above);
            if above.is_none() {
                nodes.push(Node { split_level: Some(level), ..node(start, leaf.end) });
            }
            leaves.remove(&start);
            let above = above.or(Some(level));
            leaves
                .extend(parts.map(|Range { start, end }| (start, Leaf { end, tail: end, above })));
        }
        let labelled = leaves.into_iter().enumerate();
        nodes.extend(
            labelled
                .map(|(label, (start, leaf))| Node { label: Some(label), ..node(start, leaf.end) }),
        );
        Ok(nodes)
    }

    /// Adds the positions in `inner` that are above the window before them and not below the one
    /// after, with keys that sort the highest first.
    fn find_maxima(&self, inner: Range<usize>, maxima: &mut Vec<(Reverse<u64>, usize)>) {
        let mut position = inner.start;
        while position < inner.end {
            let level = self.levels[position];
            let window = self.widths.window(position, self.needed, &inner);
            let after = &self.levels[position + 1..window.end];
            // Those up to the next higher level have this one in their window.
            if let Some(step) = after.iter().position(|&next| next > level) {
                position += 1 + step;
                continue;
            }
            if level > highest(&self.levels[window.start..position]) {
                maxima.push((Reverse(level.to_bits()), position));
            }
            position = window.end;
        }
    }

    /// The level at which the copies of the point at a position would have been reached.
    fn own_level(&self, position: usize) -> f64 {
        (self.core_at)(position).min(self.levels[position])
    }

    fn is_significant(&self, level: f64, parts: impl Iterator<Item = Range<usize>>) -> bool {
        let means = parts.map(|Range { start, end }| {
            let (own, rest) = (self.own_level(start).min(f64::MAX), self.widths.rest(start));
            let width = rest + self.widths.of(start + 1..end);
            if width > 0.0 { (own * rest + self.areas.of(start + 1..end)) / width } else { own }
        });
        means.reduce(f64::max).is_some_and(|mean| mean <= self.ratio * level)
    }
}

/// Sums over ranges in logarithmic time. Differences of prefix sums would lose a deep valley in
/// the rounding of the high levels before it.
struct Sums<'a> {
    values: &'a [f64],
    /// Each layer holds the sums of [`Self::GROUP`] values of the one before.
    layers: Vec<Vec<f64>>,
}

impl<'a> Sums<'a> {
    const GROUP: usize = 16;

    fn new(values: &'a [f64]) -> Self {
        let coarser = |layer: &[f64]| -> Option<Vec<f64>> {
            let groups = layer.as_chunks::<{ Sums::GROUP }>().0;
            (!groups.is_empty()).then(|| groups.iter().map(|group| group.iter().sum()).collect())
        };
        let layers = std::iter::successors(coarser(values), |layer| coarser(layer)).collect();
        Self { values, layers }
    }

    fn of(&self, mut range: Range<usize>) -> f64 {
        let (mut sum, mut layer) = (0.0, self.values);
        for coarser in &self.layers {
            let groups = range.start.div_ceil(Self::GROUP)..range.end / Self::GROUP;
            if groups.is_empty() {
                break;
            }
            sum += layer[range.start..groups.start * Self::GROUP].iter().sum::<f64>();
            sum += layer[groups.end * Self::GROUP..range.end].iter().sum::<f64>();
            (range, layer) = (groups, coarser);
        }
        sum + layer[range].iter().sum::<f64>()
    }
}
