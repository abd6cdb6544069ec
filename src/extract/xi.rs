//! Clusters between steep areas of the plot (Ankerst et al. 1999, section 4.3), with the
//! predecessor correction of Schubert and Gertz (2018). The result is scikit-learn's.
//!
//! Time is linear in the plot. The open steep-down areas start ever lower, so they form a stack,
//! and the greatest level since each one is passed down only when needed. A steep-up area closes
//! all but the last of those that it is paired with.
//! Within a steep area the plot is monotone, so a cluster's ends are found by bisection.

use std::ops::RangeInclusive;

use super::checks::check_rows;
use super::plot::highest;
use super::spans::outermost_first;
use super::{Clustering, Extractor, Node, Plot};
use crate::error::ensure;
use crate::runtime::memory;
use crate::{Label, NOISE, OptionalIndex, Reserved, Result};

/// With `xi` at zero a peak leaves open those of equal height, so that every two bound a cluster.
/// The extraction gives up after this many pairs more than the plot has positions.
const MOST_EXTRA_PAIRS: usize = 1 << 24;

/// The parameters of the xi extraction.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Xi {
    /// The least relative change between neighbours on the plot that counts as steep, in 0..=1.
    pub xi: f64,
    /// A steep area holds at most this many points in a row that are not steep.
    pub min_samples: usize,
    /// The fewest rows in a cluster.
    pub min_cluster_size: usize,
    /// Whether to drop the points at a cluster's end that were reached from outside it.
    pub predecessor_correction: bool,
    #[doc(hidden)]
    pub reserved: Reserved,
}

impl Xi {
    /// scikit-learn's defaults for a fit with this `min_samples`.
    pub fn new(min_samples: usize) -> Self {
        Self {
            xi: 0.05,
            min_samples,
            min_cluster_size: min_samples,
            predecessor_correction: true,
            reserved: Reserved,
        }
    }
}

/// The result of the xi extraction.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct XiClusters {
    /// The label of each row: that of its innermost cluster if this has none inside it.
    pub labels: Vec<Label>,
    /// By label: the highest reachability in the cluster, its first row aside.
    pub levels: Vec<f64>,
    /// The first and the last position of every cluster. Each follows those that it contains.
    pub hierarchy: Vec<[usize; 2]>,
}

/// A steep-down area that may still open a cluster.
struct Descent {
    area: RangeInclusive<usize>,
    /// The greatest level between this area and the next one on the stack.
    between: f64,
}

struct Extraction<'a> {
    plot: &'a Plot<'a>,
    predecessor: &'a [OptionalIndex],
    options: Xi,
    /// `1 - xi`.
    keep: f64,
}

impl Extractor<'_> {
    /// The xi clusters as a tree, with a label for each leaf.
    ///
    /// ```
    /// use optics_rs::{Dense, Optics, Xi};
    ///
    /// let order = Optics::new(2).fit(Dense::new(&[0., 1., 2., 10., 11., 12.], 1)?)?;
    /// let clustering = order.extract().xi(Xi::new(2))?;
    /// assert_eq!(clustering.labels, [0, 0, 0, 1, 1, 1]);
    /// assert_eq!(clustering.nodes[0].span, [0, 5]);
    /// # Ok::<(), optics_rs::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Plot::xi`].
    pub fn xi(&self, options: Xi) -> Result<Clustering> {
        self.xi_with_hierarchy(options).map(|(clustering, _)| clustering)
    }

    /// Also returns [`XiClusters::hierarchy`].
    pub(crate) fn xi_with_hierarchy(&self, options: Xi) -> Result<(Clustering, Vec<[usize; 2]>)> {
        self.on_plot(|plot, workers| {
            let hierarchy = plot.xi_hierarchy(self.predecessor, options)?;
            memory::expect(hierarchy.len(), size_of::<Node>() + 32)?;
            // Nodes are large, so they are made in their final order.
            let mut spans: Vec<_> = labelled(&hierarchy).collect();
            spans.sort_by_key(|&(span, _)| outermost_first(span));
            let node = |(span, label)| Node { span, label, ..Node::default() };
            Ok((plot.nest(spans.into_iter().map(node).collect(), workers)?, hierarchy))
        })
    }
}

impl Plot<'_> {
    /// The xi clusters. `predecessor` is indexed by row.
    ///
    /// # Errors
    /// If `xi` is out of range, a predecessor is no row, or there are too many clusters.
    pub fn xi(&self, predecessor: &[OptionalIndex], options: Xi) -> Result<XiClusters> {
        let hierarchy = self.xi_hierarchy(predecessor, options)?;
        let (mut labels, mut levels) = (vec![NOISE.0 as i32; self.len()], Vec::new());
        for ([start, end], label) in labelled(&hierarchy) {
            if let Some(label) = label {
                labels[start..=end].fill(label as i32);
                levels.push(highest(&self.levels[start + 1..=end]));
            }
        }
        Ok(XiClusters { labels: self.by_row(&labels), levels, hierarchy })
    }

    fn xi_hierarchy(&self, predecessor: &[OptionalIndex], options: Xi) -> Result<Vec<[usize; 2]>> {
        ensure!(
            (0.0..=1.0).contains(&options.xi),
            "xi must be between 0 and 1, but is {}",
            options.xi
        );
        check_rows("predecessor", predecessor, self.len())?;
        Extraction { plot: self, predecessor, options, keep: 1.0 - options.xi }.clusters()
    }
}

/// The clusters, with a label for each that overlaps no labelled one before it.
fn labelled(hierarchy: &[[usize; 2]]) -> impl Iterator<Item = ([usize; 2], Option<usize>)> {
    let (mut labels, mut unlabelled) = (0.., 0);
    hierarchy.iter().map(move |&span| {
        if span[0] < unlabelled {
            return (span, None);
        }
        unlabelled = span[1] + 1;
        (span, labels.next())
    })
}

impl Extraction<'_> {
    /// The plot ends in an infinite level, which closes the last clusters.
    #[inline(always)]
    fn level(&self, position: usize) -> f64 {
        self.plot.levels.get(position).copied().unwrap_or(f64::INFINITY)
    }

    /// NaN between two zeros or two infinities, which is neither steep nor a change.
    #[inline(always)]
    fn ratio(&self, position: usize) -> f64 {
        self.level(position) / self.level(position + 1)
    }

    fn clusters(&self) -> Result<Vec<[usize; 2]>> {
        let (up, down) = (self.keep, 1.0 / self.keep);
        let (mut clusters, mut descents) = (Vec::new(), Vec::<Descent>::new());
        let (mut position, mut between, mut pairs) = (0, 0.0, 0);
        while position < self.plot.len() {
            let (level, ratio) = (self.level(position), self.ratio(position));
            between = if level > between { level } else { between };
            if !(ratio >= down || ratio <= up) {
                position += 1;
                continue;
            }
            self.close_descents(&mut descents, between);
            let area;
            if ratio >= down {
                area = self.steep_area(position, |ratio| ratio >= down, |ratio| ratio < 1.0);
                memory::grow(&mut descents, 1)?;
                descents.push(Descent { area: area.clone(), between: 0.0 });
            } else {
                area = self.steep_area(position, |ratio| ratio <= up, |ratio| ratio > 1.0);
                let ceiling = self.level(area.end() + 1) * self.keep;
                let mut inside = 0.0;
                for descent in descents.iter().rev() {
                    inside = descent.between.max(inside);
                    if ceiling < inside {
                        break;
                    }
                    pairs += 1;
                    ensure!(
                        pairs <= self.plot.len() + MOST_EXTRA_PAIRS,
                        "xi={} makes millions of overlapping clusters between peaks of equal \
                         height; use a larger xi",
                        self.options.xi
                    );
                    memory::grow(&mut clusters, 1)?;
                    clusters.extend(self.cluster(&descent.area, &area));
                }
            }
            (position, between) = (area.end() + 1, 0.0);
        }
        Ok(clusters)
    }

    /// Drops the descents that do not start well above `between`, and tells the rest of it.
    fn close_descents(&self, descents: &mut Vec<Descent>, between: f64) {
        let mut highest = between;
        while let Some(last) = descents.last_mut() {
            highest = last.between.max(highest);
            if between < f64::INFINITY && between <= self.level(*last.area.start()) * self.keep {
                last.between = highest;
                return;
            }
            descents.pop();
        }
    }

    /// The longest steep area from `start`: it ends in a steep point and never turns back.
    #[inline(always)]
    fn steep_area(
        &self,
        start: usize,
        is_steep: impl Fn(f64) -> bool,
        turns_back: impl Fn(f64) -> bool,
    ) -> RangeInclusive<usize> {
        let mut end = start;
        for position in start + 1..self.plot.len() {
            let ratio = self.ratio(position);
            if is_steep(ratio) {
                end = position;
            } else if turns_back(ratio) || position - end > self.options.min_samples {
                break;
            }
        }
        start..=end
    }

    /// The cluster between two steep areas, by definition 11 of the paper.
    fn cluster(
        &self,
        down: &RangeInclusive<usize>,
        up: &RangeInclusive<usize>,
    ) -> Option<[usize; 2]> {
        let levels = &self.plot.levels;
        let (mut start, mut end) = (*down.start(), *up.end());
        if end - start + 1 < self.options.min_cluster_size {
            return None;
        }
        // The higher side is cut down to the level of the lower.
        let (before, after) = (self.level(start), self.level(end + 1));
        if before * self.keep >= after {
            start += levels[start + 1..=*down.end()].partition_point(|&level| level > after);
        } else if after * self.keep >= before {
            end = up.start() + levels[*up.start()..end].partition_point(|&level| level <= before);
        }
        if self.options.predecessor_correction {
            let belongs = |end: usize| {
                let predecessor = self.predecessor[self.plot.ordering[end]].get();
                predecessor
                    .is_some_and(|row| (start..end).contains(&(self.plot.positions[row] as usize)))
            };
            end = (*up.start()..=end)
                .rev()
                .find(|&end| levels[start] > levels[end] || belongs(end))?;
        }
        (end - start + 1 >= self.options.min_cluster_size).then_some([start, end])
    }
}
