//! The search for flats that needs no parameters. It is no part of the papers.
//!
//! 1. [`frame`] takes the units, the rounding and the idle columns out of the data.
//! 2. [`mixture`] fits flats and noise to a random sample, and then to a larger one.
//! 3. Each row goes to the flat that explains it best, or to the noise.
//! 4. [`nesting`] finds which flats lie in which, and orders the rows by that.
//!
//! The first two steps take a bounded time, and the third is linear in the rows. The random numbers
//! are always the same. `benches/planted_flats.py` chose the constants.

mod checks;
mod component;
mod frame;
mod layers;
mod mixture;
mod nesting;
mod seeds;
mod units;

use std::cmp::Reverse;

use faer::Mat;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use self::component::{Basis, Component, whole};
use self::frame::{Frame, Sample};
use self::mixture::{Effort, Mixture};
use self::nesting::{Tour, link};
use super::hierarchy::{Centroid, members};
use super::neighbourhoods::{check_count, with_index};
use super::{Extent, Hico, LevelOrder, SubspaceCluster, SubspaceHierarchy};
use crate::runtime::{Workers, spans};
use crate::{Dense, Label, NOISE, Reserved, Result, Runtime};

/// The rows of the first sample, in which nearly all flats are found.
const FIRST_SAMPLE: usize = 4000;

/// The rows of the second, which sharpens them and shows those of few rows.
const SECOND_SAMPLE: usize = 20_000;

/// The directions that flats may have.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Orientation {
    /// Along the axes, as in HiSC and DiSH.
    AxisParallel,
    /// At any angle, as in HiCO. This takes at most [`Hico::MAX_COLUMNS`] columns.
    Any,
}

/// Finds points, lines, planes and larger flats, whatever their thickness and the columns' units.
///
/// Flats may cross, be parallel, lie in each other and lie in noise. Equal rows get equal labels.
/// The result does not depend on the number of threads, but may differ between processors.
///
/// ```
/// use optics_rs::{Dense, FlatSearch, Orientation};
///
/// // Two lines that cross.
/// let steps = (0..200).map(|step| f64::from(step) / 200.0);
/// let values: Vec<f64> = steps.flat_map(|t| [t, t, t, 1.0 - t]).collect();
/// let fit = FlatSearch::new(Orientation::Any).fit(Dense::new(&values, 2)?)?;
/// assert_eq!(fit.hierarchy.clusters.len(), 2);
/// assert_ne!(fit.hierarchy.labels[0], fit.hierarchy.labels[1]);
/// # Ok::<(), optics_rs::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct FlatSearch<'a> {
    /// The directions that flats may have.
    pub orientation: Orientation,
    /// The fewest rows in a cluster. The default is 10.
    pub min_cluster_size: usize,
    /// Whether a cluster has at most one parent, which is the default. Otherwise a line is a child
    /// of each plane that it lies in, as in DiSH, and clusters have no spans.
    pub is_tree: bool,
    /// Threads and progress.
    pub runtime: Runtime<'a>,
    #[doc(hidden)]
    pub reserved: Reserved,
}

/// The result of [`FlatSearch::fit`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct FlatSearchFit {
    /// The rows, cluster by cluster. The level of two rows is the dimensionality of the innermost
    /// cluster that holds both, or else the number of columns.
    pub order: LevelOrder,
    /// The clusters, lowest dimensionality first, and of equals the largest.
    pub hierarchy: SubspaceHierarchy,
}

impl FlatSearch<'_> {
    /// The defaults, with this orientation.
    pub fn new(orientation: Orientation) -> Self {
        Self {
            orientation,
            min_cluster_size: 10,
            is_tree: true,
            runtime: Runtime::default(),
            reserved: Reserved,
        }
    }

    /// Clusters and orders the rows.
    ///
    /// # Errors
    /// If the data or a parameter is unusable, there are too many columns for the orientation,
    /// memory runs out, or the monitor stops the fit.
    pub fn fit(&self, points: Dense) -> Result<FlatSearchFit> {
        check_count("min_cluster_size", self.min_cluster_size, points)?;
        if self.orientation == Orientation::Any {
            Hico::check_columns(points)?;
        }
        let (mut hierarchy, members) =
            with_index(points, None, self.runtime, &mut |_, workers| {
                let search = FlatFinder { points, options: self, workers };
                let mut hierarchy = search.clusters()?;
                let members = members(&hierarchy.labels, hierarchy.clusters.len())?;
                link(points, &mut hierarchy.clusters, &members, self.is_tree, workers)?;
                Ok((hierarchy, members))
            })?;
        let (order, spans) = Tour::run(points, &hierarchy.clusters, &members, self.runtime)?;
        for (cluster, span) in hierarchy.clusters.iter_mut().zip(spans) {
            cluster.span = self.is_tree.then_some(span);
        }
        Ok(FlatSearchFit { order, hierarchy })
    }
}

#[derive(Clone, Copy)]
struct FlatFinder<'a> {
    points: Dense<'a>,
    options: &'a FlatSearch<'a>,
    workers: &'a Workers<'a>,
}

impl FlatFinder<'_> {
    /// The labels and the clusters, which have no parents yet.
    fn clusters(&self) -> Result<SubspaceHierarchy> {
        let (frame, mut components) = self.fit_mixture()?;
        let (leaders, members) = loop {
            let leaders = leaders(&components);
            let members = members(&self.assign(&frame, &components, &leaders)?, components.len())?;
            let is_small = |leader: &usize| members[*leader].len() < self.options.min_cluster_size;
            let mut small = leaders.iter().map(|leader| leader.as_ref().is_some_and(is_small));
            if !small.clone().any(|is_small| is_small) {
                break (leaders, members);
            }
            components.retain(|_| small.next() == Some(false));
        };
        let mut found = self.workers.map(0..components.len(), |number| {
            let describe = || self.describe(&frame, &components[number], &members[number]);
            let cluster = (leaders[number] == Some(number)).then(describe).transpose()?;
            Ok(cluster.map(|cluster| (cluster, &members[number])))
        })?;
        // Columns that copy each other were left out, but their equation is a finding too.
        let noise = &members[components.len()];
        if self.options.orientation == Orientation::Any
            && frame.has_equation()
            && noise.len() == self.points.rows()
        {
            let everywhere = Mat::identity(frame.axes(), frame.axes());
            found.push(Some((
                self.cluster(frame.input_directions(everywhere.as_ref()), noise),
                noise,
            )));
        }

        let mut found: Vec<_> = found.into_iter().flatten().collect();
        found.sort_by_key(|(cluster, rows)| (cluster.dimensionality, Reverse(rows.len()), rows[0]));
        let mut labels = vec![NOISE; self.points.rows()];
        for (label, (_, rows)) in (0..).map(Label::new).zip(&found) {
            rows.iter().for_each(|&row| labels[row] = label);
        }
        let clusters = found.into_iter().map(|(cluster, _)| cluster).collect();
        Ok(SubspaceHierarchy { labels, clusters })
    }

    fn fit_mixture(&self) -> Result<(Frame, Vec<Component>)> {
        let (Self { points, workers, .. }, orientation) = (*self, self.options.orientation);
        let rng = &mut Pcg64Mcg::seed_from_u64(0);
        let rows = self.distinct_rows(FIRST_SAMPLE, rng);
        let mut frame = Frame::new(points, &rows, workers)?;
        let noise = vec![Component::background(frame.axes(), orientation)];
        if frame.axes() == 0 {
            return Ok((frame, noise));
        }
        let smallest = self.options.min_cluster_size.clamp(5, 10);
        // A guess at any angle costs the square of the axes, so wide data gets fewer.
        let most_guesses = if orientation == Orientation::Any { 1024 / frame.axes() } else { 32 };
        let guesses = most_guesses.min(rows.len().div_ceil(4)).min(32);
        let mut search = |frame: &Frame, rows: &[usize], known, effort: Effort| {
            workers.begin("finding flats", effort.most_rounds);
            let mut sample = frame.sample(points, rows)?;
            frame.dither(&mut sample, rng);
            let found = Mixture::new(&sample, known, orientation, smallest, workers)?;
            found.search(effort, rng).map(|found| (sample, found))
        };

        let thorough = Effort { guesses, most_rounds: 30, idle_rounds: 3 };
        let (mut sample, mut found) = search(&frame, &rows, noise.clone(), thorough)?;
        let labels = labels(&sample, &found, &leaders(&found), workers)?;
        if let Some(wider) =
            units::widened(&frame, &sample, &found, &members(&labels, found.len())?)
        {
            frame = wider;
            (sample, found) = search(&frame, &rows, noise, thorough)?;
        }
        if points.rows() > FIRST_SAMPLE {
            let rows = self.distinct_rows(SECOND_SAMPLE, &mut Pcg64Mcg::seed_from_u64(1));
            let brief = Effort { guesses: guesses / 2, most_rounds: 8, idle_rounds: 1 };
            (sample, found) = search(&frame, &rows, found, brief)?;
        }
        Ok((frame, Mixture::new(&sample, found, orientation, smallest, workers)?.finish()?))
    }

    /// A random row from each of up to `count` stretches of the data, sorted by their values.
    /// A copy of a row shows no flat that the
    /// row does not, so copies are left out.
    fn distinct_rows(&self, count: usize, rng: &mut impl RngExt) -> Vec<usize> {
        let (all, values) = (self.points.rows(), |row: &usize| self.points.row(*row));
        let count = count.min(all);
        let start = |part: usize| (part as u64 * all as u64 / count as u64) as usize;
        let mut rows: Vec<usize> =
            (0..count).map(|part| rng.random_range(start(part)..start(part + 1))).collect();
        rows.sort_unstable_by(|a, b| values(a).partial_cmp(values(b)).expect("rows are finite"));
        rows.dedup_by(|a, b| values(a) == values(b));
        rows
    }

    /// The [`labels`] of all rows.
    fn assign(
        &self,
        frame: &Frame,
        components: &[Component],
        leaders: &[Option<usize>],
    ) -> Result<Vec<Label>> {
        let Self { points, workers, .. } = *self;
        workers.begin("labelling", points.rows());
        let parts = workers.map(spans(points.rows(), 1024), |span| {
            let rows: Vec<usize> = span.collect();
            let labels = labels(&frame.sample(points, &rows)?, components, leaders, workers)?;
            workers.advance(rows.len())?;
            let checked = |(&row, label)| if frame.holds(points.row(row)) { label } else { NOISE };
            Ok(rows.iter().zip(labels).map(checked).collect::<Vec<Label>>())
        })?;
        Ok(parts.concat())
    }

    /// The cluster of the `rows` that a flat leads, in the units of the input.
    fn describe(&self, frame: &Frame, flat: &Component, rows: &[usize]) -> Result<SubspaceCluster> {
        if self.options.orientation == Orientation::AxisParallel {
            return Ok(self.cluster(frame.input_axes(flat.free_axes()), rows));
        }
        let (sample, free) = (frame.sample(self.points, rows)?, flat.dimensionality);
        let fitted = Component::fit(&sample, &whole(0..rows.len()), Orientation::Any, Some(free))?;
        let Basis::Directions(directions) = fitted.basis else { unreachable!("it has any angle") };
        Ok(self.cluster(frame.input_directions(directions.subcols(0, free)), rows))
    }

    fn cluster(&self, extent: Extent, rows: &[usize]) -> SubspaceCluster {
        let dimensionality = match &extent {
            Extent::Axes(axes) => axes.len(),
            Extent::Directions(values) => values.len() / self.points.columns(),
        };
        let centroid = Centroid::of(self.points, rows).mean();
        SubspaceCluster { dimensionality, extent, centroid, parents: Vec::new(), span: None }
    }
}

/// For each component, the largest one on the same flat, which *leads* their cluster. Noise has
/// none. A flat has several components if one Gaussian does not describe its rows.
fn leaders(components: &[Component]) -> Vec<Option<usize>> {
    let mut by_size: Vec<usize> =
        (0..components.len()).filter(|&at| components[at].is_flat()).collect();
    by_size.sort_by(|&a, &b| components[b].size.total_cmp(&components[a].size));
    let mut leaders = vec![None; components.len()];
    for &number in &by_size {
        let leads = |&other: &usize| {
            leaders[other] == Some(other) && components[number].coincides_with(&components[other])
        };
        leaders[number] = by_size.iter().copied().find(leads).or(Some(number));
    }
    leaders
}

/// For each row of a sample, the leader of the component that is densest there.
fn labels(
    sample: &Sample,
    components: &[Component],
    leaders: &[Option<usize>],
    workers: &Workers,
) -> Result<Vec<Label>> {
    let mut best = vec![(f64::NEG_INFINITY, NOISE); sample.len()];
    for (component, leader) in components.iter().zip(leaders) {
        let (log_size, label) = (component.size.ln(), Label::from(*leader));
        for (best, density) in best.iter_mut().zip(component.log_densities(sample)) {
            if log_size + density > best.0 {
                *best = (log_size + density, label);
            }
        }
        workers.advance(0)?;
    }
    Ok(best.into_iter().map(|(_, label)| label).collect())
}
