//! A tree from stretches of the plot, by which of them contain which.

use super::plot::highest;
use super::{Clustering, Extractor, NO_NODE, Node, Plot};
use crate::Result;
use crate::error::ensure;
use crate::runtime::{Workers, memory};

impl Extractor<'_> {
    /// Cluster `i` is the rows from the first to the last position of `ranges[i]` on the plot.
    /// One range may lie inside another, and then takes its rows from it.
    ///
    /// ```
    /// use optics_rs::{Dense, Optics};
    ///
    /// let order = Optics::new(2).fit(Dense::new(&[0., 10., 1., 11., 30.], 1)?)?;
    /// assert_eq!(order.extract().ranges(&[[2, 3], [0, 1]])?.labels, [1, 0, 1, 0, -1]);
    /// # Ok::<(), optics_rs::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a range is empty, leaves the plot, is given twice, or overlaps another in part.
    pub fn ranges(&self, ranges: &[[usize; 2]]) -> Result<Clustering> {
        for &[start, end] in ranges {
            ensure!(
                start <= end && end < self.len(),
                "a range needs 0 <= start <= end <= {}, but one is ({}, {})",
                self.len() as isize - 1,
                start as isize,
                end as isize
            );
        }
        memory::expect(ranges.len(), size_of::<Node>())?;
        let node = |(label, &span)| Node { span, label: Some(label), ..Node::default() };
        let nodes = ranges.iter().enumerate().map(node).collect();
        let clustering = self.on_plot(|plot, workers| plot.nest(nodes, workers))?;
        for node in &clustering.nodes {
            let given @ [start, end] = node.label.map_or(node.span, |label| ranges[label]);
            let outer = node.parent.map(|parent| clustering.nodes[parent].span);
            ensure!(
                node.span == given && outer != Some(given),
                "ranges must be disjoint or nested, but ({start}, {end}) overlaps another"
            );
        }
        Ok(clustering)
    }
}

impl Plot<'_> {
    /// Completes nodes that have a span. A node's level is its highest reachability but the first.
    ///
    /// Of two spans that overlap in part, the later is left out if it has no label. Otherwise the
    /// earlier is cut short.
    pub(crate) fn nest(self, mut given: Vec<Node>, workers: &Workers) -> Result<Clustering> {
        memory::expect(given.len(), 16)?;
        if !given.is_sorted_by_key(|node| outermost_first(node.span)) {
            given.sort_by_cached_key(|node| outermost_first(node.span));
        }
        let (count, owners) = (given.len(), Vec::with_capacity(self.len()));
        let mut sweep = Sweep { levels: &self.levels, nodes: given, kept: 0, open: None, owners };
        for number in 0..count {
            sweep.add(sweep.nodes[number]);
            if number % 4096 == 0 {
                workers.advance(0)?;
            }
        }
        sweep.advance_to(self.len());
        sweep.nodes.truncate(sweep.kept);
        let by_row =
            workers.tabulate(self.len(), |row| sweep.owners[self.positions[row] as usize])?;
        let Sweep { nodes, owners, .. } = sweep;
        drop((owners, self));
        Clustering::new(by_row, nodes, workers)
    }
}

/// Orders spans from left to right, each before those inside it.
pub(super) fn outermost_first([start, end]: [usize; 2]) -> u64 {
    (start as u64) << 32 | u64::from(!(end as u32))
}

/// The inverse of [`outermost_first`].
pub(super) fn span_of(key: u64) -> [usize; 2] {
    [(key >> 32) as usize, !(key as u32) as usize]
}

/// A pass from left to right, which has reached the position `owners.len()`.
struct Sweep<'a> {
    levels: &'a [f64],
    /// The first `kept` have been added, in the place of the given ones.
    nodes: Vec<Node>,
    kept: usize,
    /// The innermost node that is not finished.
    open: Option<usize>,
    owners: Vec<i32>,
}

impl Sweep<'_> {
    fn add(&mut self, node: Node) {
        let [start, end] = node.span;
        self.advance_to(start);
        while let Some(crossed) = self.open.filter(|&open| self.nodes[open].span[1] < end) {
            if node.label.is_none() {
                return;
            }
            self.nodes[crossed].span[1] = start - 1;
            self.advance_to(start);
        }
        self.nodes[self.kept] = Node { parent: self.open, ..node };
        (self.open, self.kept) = (Some(self.kept), self.kept + 1);
    }

    /// Deals with the positions before `position`, and finishes the nodes that end among them.
    fn advance_to(&mut self, position: usize) {
        while let Some(open) = self.open {
            let node = &mut self.nodes[open];
            let [start, end] = node.span;
            let stop = position.min(end + 1);
            let inner = self.owners.len().max(start + 1).min(stop)..stop;
            node.level = node.level.max(highest(&self.levels[inner]));
            self.owners.resize(stop, open as i32);
            if end >= position {
                return;
            }
            node.size = end - start + 1;
            let level = node.level;
            self.open = node.parent;
            if let Some(parent) = self.open.map(|parent| &mut self.nodes[parent]) {
                let entry = if start > parent.span[0] { self.levels[start] } else { 0.0 };
                parent.level = parent.level.max(level).max(entry);
            }
        }
        self.owners.resize(position, NO_NODE);
    }
}
