//! OPTICS that chooses its own smoothing, distances and clusters.
//!
//! 1. [`graph`] links each distinct point to its nearest few, and [`heights`] smooths their density.
//! 2. [`basins`] finds the valleys that chance does not explain. In many dimensions,
//!    [`communities`] divides the graph instead.
//! 3. [`noise`] takes out an even background and stragglers.
//! 4. [`clusters`] deals with piles, copies and clusters that are too light.
//! 5. [`walls`] walks the graph so that each cluster is one valley of the plot.
//!
//! It reads distances only, and nothing in it is random. It costs one neighbour search, and beyond
//! that time and memory that are close to linear. It adds an [`exact`] fit where it must join parts
//! of the graph, judge piles, or find copies in given distances. Constants without a derivation were
//! chosen on the tuning sets of `benches/quality.py`, from a range that scored alike.

mod basins;
mod clusters;
mod communities;
mod exact;
mod graph;
mod heights;
mod noise;
mod regions;
mod walls;

use crate::error::ensure;
use crate::input::NONE;
use crate::points::Masses;
use crate::runtime::Workers;
use crate::space::{Space, View};
use crate::{ClusterOrder, Clustering, Data, Optics, Reserved, Result, Runtime, Valley};
use basins::Basins;
use clusters::{Clusters, lone_piles};
use exact::Exact;
pub(crate) use graph::Graph;
use graph::MOST_NEIGHBOURS;
pub(crate) use heights::Heights;
use walls::Walls;

/// The fewest rows that show a density, which is the default `min_samples` of OPTICS. It is that
/// of the exact fit, the least weight of a cluster by default, and the shortest list.
const FEWEST: usize = 5;

/// Above this intrinsic dimension, clusters are communities. Here a tenfold density shortens
/// distances by just over a third, and most points lie at the edge of their cluster.
const MANY_DIMENSIONS: f64 = 5.0;

/// The parameters of a fit that needs no tuning.
///
/// ```
/// use optics_rs::{AutoOptics, Dense};
///
/// let values: Vec<f64> = (0..40).chain(100..130).map(f64::from).collect();
/// let fit = AutoOptics::default().fit(Dense::new(&values, 1)?)?;
/// assert_eq!(fit.clustering.labels[..40], [0; 40]);
/// assert_eq!(fit.clustering.labels[40..], [1; 30]);
/// assert_eq!(fit.order.extract().regroup(&fit.clustering, 1, None)?.n_clusters(), 1);
/// # Ok::<(), optics_rs::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct AutoOptics<'a> {
    /// The least weight of a cluster. One below 16 also narrows the smoothing, so that clusters so
    /// small can be seen.
    pub min_cluster_size: Option<usize>,
    /// How many rows each row counts as: finite and not negative. The default is one each.
    pub sample_weight: Option<&'a [f64]>,
    /// The share of the true nearest neighbours to find, as for [`Optics::recall`]. The default is 1.
    pub recall: f64,
    /// Threads and progress.
    pub runtime: Runtime<'a>,
    #[doc(hidden)]
    pub reserved: Reserved,
}

impl Default for AutoOptics<'_> {
    fn default() -> Self {
        Self {
            min_cluster_size: None,
            sample_weight: None,
            recall: 1.0,
            runtime: Runtime::default(),
            reserved: Reserved,
        }
    }
}

/// The result of [`AutoOptics::fit`], and what the fit chose.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct AutoFit {
    /// An ordering in which each cluster is one valley. Core distances are smoothed, and links
    /// between clusters lengthened, but all are in the metric's unit.
    pub order: ClusterOrder,
    /// The clusters, numbered from the heaviest, and the tree in which they merge.
    pub clustering: Clustering,
    /// The valleys of the density, for [`Clustering::significances`]. Unlike those of `order`, they
    /// owe nothing to the lengthened links.
    pub valleys: Vec<Valley>,
    /// The number of distinct neighbours over which density is measured.
    pub n_neighbors: usize,
    /// The number of dimensions in which a typical point's neighbours lie.
    pub intrinsic_dimension: f64,
    /// Whether the clusters are communities of the neighbour graph, and not valleys of the density.
    pub uses_communities: bool,
    /// Whether the clusters lie in an even background, which is noise.
    pub has_background: bool,
}

impl AutoOptics<'_> {
    /// Orders and clusters the rows. [`Dense`](crate::Dense) rows on their own are Euclidean.
    ///
    /// # Errors
    /// If the data is unusable, the weights add up to less than one, memory runs out, or the
    /// monitor stops the fit.
    pub fn fit<'d>(&self, data: impl Into<Data<'d>>) -> Result<AutoFit> {
        self.keeping_space(data.into()).map(|(fit, _)| fit)
    }

    /// [`Self::fit`], which returns the space too, for later questions.
    pub(crate) fn keeping_space(&self, data: Data) -> Result<(AutoFit, Space)> {
        let masses = Masses::of_rows(self.sample_weight, data.rows())?;
        let total = masses.total() / masses.of_weight(1);
        ensure!(
            total >= 1.0 || data.rows() == 0,
            "sample weights count rows, so they must not be all zero or add up to less than 1, \
             but their sum is {total:.3}"
        );
        let total = (total as usize).max(1);
        let optics = Optics {
            sample_weight: self.sample_weight,
            recall: self.recall,
            runtime: self.runtime,
            ..Optics::new(total.min(MOST_NEIGHBOURS + 1))
        };
        optics.keeping_space(data, false, &mut |space, workers| {
            self.fit_in(space, &optics, total, workers)
        })
    }

    /// `total` is the whole part of the rows' weight.
    fn fit_in(
        &self,
        space: &View,
        optics: &Optics,
        total: usize,
        workers: &Workers,
    ) -> Result<AutoFit> {
        let exact =
            Exact::new(Optics { min_samples: total.min(FEWEST), ..*optics }, space, workers);
        let most = self
            .min_cluster_size
            .map_or(MOST_NEIGHBOURS, |size| size.saturating_sub(1).clamp(FEWEST, MOST_NEIGHBOURS));
        let graph = Graph::new(space, exact.first_copies()?, most, optics, workers)?;

        workers.begin("clusters", 0);
        let heights = Heights::new(&graph, workers)?;
        let basins = Basins::new(&graph, &heights, &exact, workers)?;
        let (mut draft, mut regions) = (basins.clusters(workers)?, basins.plain_regions(workers)?);
        let has_background =
            noise::remove_background(&graph, &heights, &regions, &mut draft, workers)?;
        let uses_communities = heights.dimension > MANY_DIMENSIONS;
        let mut parts = None;
        if uses_communities {
            if has_background {
                let noise = regions.iter_mut().zip(&draft).filter(|&(_, &at)| at == NONE);
                noise.for_each(|(region, _)| *region = NONE);
                regions = graph.pieces(&regions, workers)?.0;
            }
            let [coarse, fine] = communities::communities(&graph, &heights, &regions, workers)?;
            (draft, parts) = (coarse, Some(fine));
        }
        noise::remove_stragglers(&heights, &mut draft)?;

        let least = match self.min_cluster_size {
            Some(size) => size as f64,
            // Weights far below one must not make every cluster too light.
            None => total.min(FEWEST) as f64 * (total as f64 / graph.counted as f64).min(1.0),
        };
        let piles = lone_piles(&graph, &exact, workers)?;
        let clusters = Clusters::new(&graph, &heights, draft, &piles, least, workers)?;
        let mut valleys = basins.valleys(&graph);
        if !piles.is_empty() {
            // The lists see a pile as one point, so only the exact fit can tell its significance.
            let is_lone = |valley: &Valley| {
                let point = space.groups.points[valley.row] as usize;
                piles.binary_search_by_key(&point, |pile| pile.0).is_ok()
            };
            valleys
                .extend(exact.order()?.extract().valleys_on(workers)?.into_iter().filter(is_lone));
        }

        let walls =
            Walls::new(&graph, &heights, &clusters, parts.as_deref(), &basins.bridges, workers)?;
        let (order, clustering) = walls.order(&space.groups, workers)?;
        let mut order = order.of_fit(total.min(graph.neighbours.max(1) + 1), self.sample_weight);
        exact.mark_copies(&mut order)?;
        order.recall = space.recall;
        Ok(AutoFit {
            order,
            clustering,
            valleys,
            n_neighbors: graph.neighbours,
            intrinsic_dimension: heights.dimension,
            uses_communities,
            has_background,
        })
    }
}
