//! Clusters between steep areas of the plot (Ankerst et al. 1999, section 4.3), with the
//! predecessor correction of Schubert and Gertz (2018). The result is scikit-learn's.
//!
//! Time is linear in the plot. The open steep-down areas start ever lower, so they form a stack,
//! and the greatest level since each one is passed down only when needed. A steep-up area closes
//! all but the last of those that it is paired with.
//! Within a steep area the plot is monotone, so a cluster's ends are found by bisection.
//!
//! Threads take pieces of the plot, which are cut at peaks, where no steep area goes on. Each piece
//! starts with an empty stack, and puts off what would have reached below its bottom. That is seldom,
//! and one last pass does it on the stack that the earlier pieces have left.

use std::ops::{Range, RangeInclusive};

use super::checks::check_rows;
use super::plot::highest;
use super::spans::{outermost_first, span_of};
use super::{Clustering, Extractor, Node, Plot};
use crate::error::ensure;
use crate::neighbours::Budget;
use crate::runtime::{Workers, memory, spans};
use crate::{Label, NOISE, OptionalIndex, Reserved, Result, Runtime};

/// With `xi` at zero a peak leaves open those of equal height, so that every two bound a cluster.
/// The extraction gives up after this many pairs more than the plot has positions.
const MOST_EXTRA_PAIRS: usize = 1 << 24;

/// About this many positions make a piece, and pairs of areas are charged this many at a time.
const TASK: usize = 1 << 14;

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

/// What a piece leaves to be done on the descents before it.
enum Deferred {
    /// The arguments of [`Pass::close_descents`].
    Closing { between: f64, highest: f64 },
    /// Those of [`Pass::pair`], and the number of the piece's clusters that come first.
    Pairing { ascent: RangeInclusive<usize>, inside: f64, after: usize },
}

/// A pass from left to right.
struct Pass<'a> {
    extraction: &'a Extraction<'a>,
    descents: Vec<Descent>,
    clusters: Vec<[usize; 2]>,
    deferred: Vec<Deferred>,
    /// The pairs of areas that have not been charged to the budget.
    pairs: usize,
}

struct Extraction<'a> {
    plot: &'a Plot<'a>,
    predecessor: &'a [OptionalIndex],
    options: Xi,
    /// `1 - xi`.
    keep: f64,
    /// Of pairs of areas.
    budget: Budget,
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
            let hierarchy = plot.xi_hierarchy(self.predecessor, options, workers)?;
            memory::expect(hierarchy.len(), size_of::<Node>() + 32)?;
            // Nodes are large, so they are made in their final order.
            let keyed = |(span, label): (_, Option<usize>)| {
                (outermost_first(span), label.map(|label| label as u32))
            };
            let mut spans: Vec<_> = labelled(&hierarchy).map(keyed).collect();
            workers.sort_by_key(&mut spans, |&(key, _)| key)?;
            let node = |(key, label): (_, Option<u32>)| Node {
                span: span_of(key),
                label: label.map(|label| label as usize),
                ..Node::default()
            };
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
        let hierarchy = Runtime::default()
            .run(0, |workers| self.xi_hierarchy(predecessor, options, workers))?;
        let (mut labels, mut levels) = (vec![NOISE.0 as i32; self.len()], Vec::new());
        for ([start, end], label) in labelled(&hierarchy) {
            if let Some(label) = label {
                labels[start..=end].fill(label as i32);
                levels.push(highest(&self.levels[start + 1..=end]));
            }
        }
        Ok(XiClusters { labels: self.by_row(&labels), levels, hierarchy })
    }

    fn xi_hierarchy(
        &self,
        predecessor: &[OptionalIndex],
        options: Xi,
        workers: &Workers,
    ) -> Result<Vec<[usize; 2]>> {
        ensure!(
            (0.0..=1.0).contains(&options.xi),
            "xi must be between 0 and 1, but is {}",
            options.xi
        );
        check_rows("predecessor", predecessor, self.len())?;
        Extraction::new(self, predecessor, options).clusters(TASK, workers)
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

impl<'a> Extraction<'a> {
    fn new(plot: &'a Plot, predecessor: &'a [OptionalIndex], options: Xi) -> Self {
        let (keep, budget) = (1.0 - options.xi, Budget::new(plot.len() + MOST_EXTRA_PAIRS));
        Self { plot, predecessor, options, keep, budget }
    }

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

    /// The clusters, from pieces of about `piece` positions.
    fn clusters(&self, piece: usize, workers: &Workers) -> Result<Vec<[usize; 2]>> {
        let is_peak = |&at: &usize| {
            let ratio = self.ratio(at);
            at > 0 && ratio > 1.0 && ratio >= 1.0 / self.keep && self.ratio(at - 1) < 1.0
        };
        let peaks =
            workers.map(spans(self.plot.len(), piece), |mut span| Ok(span.find(is_peak)))?;
        let cuts = [0].into_iter().chain(peaks.into_iter().flatten()).chain([self.plot.len()]);
        let cuts: Vec<usize> = cuts.collect();
        let pieces = workers.map(cuts.windows(2), |ends| Pass::over(self, ends[0]..ends[1]))?;

        let mut whole = Pass::new(self);
        for Pass { descents, clusters, deferred, pairs, .. } in pieces {
            let mut copied = 0;
            for deferred in deferred {
                match deferred {
                    Deferred::Closing { between, highest } => {
                        whole.close_descents(between, highest);
                    }
                    Deferred::Pairing { ascent, inside, after } => {
                        whole.append(&clusters[std::mem::replace(&mut copied, after)..after])?;
                        whole.pair(&ascent, inside)?;
                    }
                }
            }
            whole.append(&clusters[copied..])?;
            memory::grow(&mut whole.descents, descents.len())?;
            whole.descents.extend(descents);
            whole.pairs += pairs;
        }
        whole.charge().map(|()| whole.clusters)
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

impl<'a> Pass<'a> {
    fn new(extraction: &'a Extraction) -> Self {
        Self {
            extraction,
            descents: Vec::new(),
            clusters: Vec::new(),
            deferred: Vec::new(),
            pairs: 0,
        }
    }

    /// The pass over a piece. The peak at its end closes descents, and belongs to the next piece.
    fn over(extraction: &'a Extraction, piece: Range<usize>) -> Result<Self> {
        let (up, down) = (extraction.keep, 1.0 / extraction.keep);
        let (mut pass, mut position, mut between) = (Self::new(extraction), piece.start, 0.0);
        while position < extraction.plot.len() {
            let (level, ratio) = (extraction.level(position), extraction.ratio(position));
            between = if level > between { level } else { between };
            if !(ratio >= down || ratio <= up) {
                position += 1;
                continue;
            }
            memory::grow(&mut pass.deferred, 2)?;
            if let Some(highest) = pass.close_descents(between, between) {
                pass.deferred.push(Deferred::Closing { between, highest });
            }
            if position == piece.end {
                break;
            }
            let area;
            if ratio >= down {
                area = extraction.steep_area(position, |ratio| ratio >= down, |ratio| ratio < 1.0);
                memory::grow(&mut pass.descents, 1)?;
                pass.descents.push(Descent { area: area.clone(), between: 0.0 });
            } else {
                area = extraction.steep_area(position, |ratio| ratio <= up, |ratio| ratio > 1.0);
                if let Some(inside) = pass.pair(&area, 0.0)? {
                    let (ascent, after) = (area.clone(), pass.clusters.len());
                    pass.deferred.push(Deferred::Pairing { ascent, inside, after });
                }
            }
            (position, between) = (area.end() + 1, 0.0);
        }
        Ok(pass)
    }

    /// Drops the descents that do not start well above `between`, and tells the rest of the `highest`
    /// level after them. Returns that level if none is left.
    #[inline(always)]
    fn close_descents(&mut self, between: f64, mut highest: f64) -> Option<f64> {
        while let Some(last) = self.descents.last_mut() {
            highest = last.between.max(highest);
            let start = self.extraction.level(*last.area.start());
            if between < f64::INFINITY && between <= start * self.extraction.keep {
                last.between = highest;
                return None;
            }
            self.descents.pop();
        }
        Some(highest)
    }

    /// Adds the clusters that end in `ascent`, while the highest level `inside` them is well below
    /// its top. Returns that level if it still is after the last descent.
    #[inline(always)]
    fn pair(&mut self, ascent: &RangeInclusive<usize>, mut inside: f64) -> Result<Option<f64>> {
        if self.pairs >= TASK {
            self.charge()?;
        }
        let ceiling = self.extraction.level(ascent.end() + 1) * self.extraction.keep;
        for descent in self.descents.iter().rev() {
            inside = descent.between.max(inside);
            if ceiling < inside {
                return Ok(None);
            }
            self.pairs += 1;
            memory::grow(&mut self.clusters, 1)?;
            self.clusters.extend(self.extraction.cluster(&descent.area, ascent));
        }
        Ok(Some(inside))
    }

    fn append(&mut self, clusters: &[[usize; 2]]) -> Result<()> {
        memory::grow(&mut self.clusters, clusters.len())?;
        self.clusters.extend_from_slice(clusters);
        Ok(())
    }

    fn charge(&mut self) -> Result<()> {
        let Extraction { budget, options, .. } = self.extraction;
        budget.spend(std::mem::take(&mut self.pairs));
        ensure!(
            !budget.is_exceeded(),
            "xi={} makes millions of overlapping clusters between peaks of equal height; use a \
             larger xi",
            options.xi
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    /// The pass in one piece has its twin in scikit-learn.
    #[test]
    fn pieces_give_the_clusters_of_the_whole() {
        let mut rng = StdRng::seed_from_u64(0);
        for _ in 0..3000 {
            let (len, heights) = (rng.random_range(1..200), rng.random_range(2..40));
            let drift = *[0.97f64, 1.0, 1.03].choose(&mut rng).unwrap();
            let level = |at| match rng.random_range(0..heights) {
                1 if rng.random_bool(0.1) => f64::INFINITY,
                height => f64::from(height) * drift.powi(at as i32),
            };
            let levels: Vec<f64> = (0..len).map(level).collect();
            let predecessor: Vec<_> =
                (0..len).map(|at| OptionalIndex(rng.random_range(0..=at) as isize - 1)).collect();
            let xi = *[0.0, 0.05, 0.3, 1.0].choose(&mut rng).unwrap();
            let options =
                Xi { xi, predecessor_correction: rng.random(), ..Xi::new(rng.random_range(1..5)) };
            let ordering = Vec::from_iter(0..len);
            let plot = Plot::new(&ordering, &levels).unwrap();
            let job = |workers: &Workers| {
                let whole = Extraction::new(&plot, &predecessor, options);
                let expected = Pass::over(&whole, 0..len)?.clusters;
                for piece in [1, 7, 50] {
                    assert_eq!(whole.clusters(piece, workers)?, expected, "{levels:?} {options:?}");
                }
                Ok(())
            };
            Runtime::default().run(0, job).unwrap();
        }
    }
}
