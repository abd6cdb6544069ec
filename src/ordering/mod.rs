//! The walk that orders the points, and the sources of offers that feed it.

mod copies;
mod edge_offers;
mod graph_offers;
mod parts;
mod row_cache;
mod row_offers;
mod scan_offers;
mod seed_buckets;
mod seed_heap;
mod sources;
mod tree_offers;
mod walk;

pub(crate) use copies::copies_in_graph;
pub(crate) use edge_offers::{EdgeOffers, edge_neighbourhood, walk_edges};
pub(crate) use graph_offers::walk_graph;
pub(crate) use row_offers::RowOffers;
pub(crate) use scan_offers::ScanOffers;
pub(crate) use tree_offers::TreeOffers;
pub(crate) use walk::{Offers, Seeds, walk};

use crate::points::Groups;
use crate::runtime::Workers;
use crate::{OptionalIndex, Reserved, Result};

/// The level of each row's offer, and the row that made it.
type OffersByRow = (Vec<f64>, Vec<OptionalIndex>);

/// The result of OPTICS. All but `ordering` are indexed by input row.
///
/// Distances are rounded to 15 decimals, as in scikit-learn, unless the data spans less than 1e-9.
#[derive(Debug, Clone, PartialEq)]
pub struct ClusterOrder {
    /// The rows in the order of their visits.
    pub ordering: Vec<usize>,
    /// The distance to the `min_samples`-th nearest row, the row itself being the first. It is
    /// infinite beyond `max_eps`.
    pub core_distances: Vec<f64>,
    /// The least offer that a row had when it was visited; infinite if it had none.
    pub reachability: Vec<f64>,
    /// The row that made that offer first.
    pub predecessor: Vec<OptionalIndex>,
    /// The least radius, below its core distance, at which a row is a border point of DBSCAN:
    /// its cheapest offer from any row. It is infinite if the row is never one.
    pub border_distances: Vec<f64>,
    /// The row that made that offer first.
    pub border_sources: Vec<OptionalIndex>,
    /// The first row in the ordering that equals each row. It is empty if no row repeats.
    pub first_copies: Vec<u32>,
    /// That of the fit. The extractions need it, to tell copies from density.
    pub min_samples: usize,
    /// Those of the fit, which the extractions count.
    pub sample_weight: Option<Vec<f64>>,
    /// The share of the true nearest neighbours that the fit found, measured on a sample of the rows.
    /// It is 1 if the fit is exact. Otherwise all distances are still true ones, but a core distance
    /// or a reachability may be that of a farther row.
    pub recall: f64,
    #[doc(hidden)]
    pub reserved: Reserved,
}

/// An order of no rows, to complete one that is put together from stored arrays.
impl Default for ClusterOrder {
    fn default() -> Self {
        Self {
            ordering: Vec::new(),
            core_distances: Vec::new(),
            reachability: Vec::new(),
            predecessor: Vec::new(),
            border_distances: Vec::new(),
            border_sources: Vec::new(),
            first_copies: Vec::new(),
            min_samples: 1,
            sample_weight: None,
            recall: 1.0,
            reserved: Reserved,
        }
    }
}

impl ClusterOrder {
    /// The result of a walk, without the parameters of the fit. The offers are those that the rows
    /// were visited at, and those that make them border points.
    fn of_walk(
        ordering: Vec<usize>,
        core_distances: Vec<f64>,
        [(reachability, predecessor), (border_distances, border_sources)]: [OffersByRow; 2],
        groups: &Groups,
        workers: &Workers,
    ) -> Result<Self> {
        let rows = if groups.has_duplicates() { ordering.len() } else { 0 };
        let first_copy = |row: usize| groups.first_rows[groups.points[row] as usize];
        Ok(Self {
            ordering,
            core_distances,
            reachability,
            predecessor,
            border_distances,
            border_sources,
            first_copies: workers.tabulate(rows, first_copy)?,
            ..Self::default()
        })
    }

    /// Records the parameters of the fit, of which a walk knows nothing.
    pub(crate) fn of_fit(self, min_samples: usize, sample_weight: Option<&[f64]>) -> Self {
        Self { min_samples, sample_weight: sample_weight.map(Vec::from), ..self }
    }
}
