//! The index of one data set, which the fit and every later question search.
//!
//! A [`Space`] owns all that is derived from the rows, and a [`View`] joins it to the rows themselves
//! for one call. The [`plan`] chooses its structure. Each structure answers the same questions, as a
//! [`Search`], and all give the same results.

mod approximate;
mod dense;
mod given;
mod neighbours;
mod plan;
mod recall;
mod scan;
mod sparse;
mod spread;
mod tree;

use std::ops::{Deref, Range};
use std::sync::Arc;

use crate::graph::{Graph, Serves};
use crate::index::Index;
use crate::index::offer::{Cheapest, Offerers};
use crate::metric::Formula;
use crate::metric::scale::{Scale, Shape};
use crate::neighbours::{Budget, Density, Neighbourhoods, Pool};
use crate::points::{Duplicates, Groups, Masses};
use crate::runtime::Workers;
use crate::spread::{Formed, Spread, SpreadSearch};
use crate::{ClusterOrder, Data, Error, Result};
use dense::Reading;

pub(crate) use neighbours::{Neighbour, Neighbours};
pub(crate) use plan::Plan;
pub use plan::SearchMethod;

/// Searchable points, and how they stand for the rows.
pub(crate) struct Space {
    structure: Structure,
    pub groups: Groups,
    /// By point.
    pub masses: Masses,
    pub scale: Scale,
    /// The share of each point's true neighbours that the lists hold, on a sample. One is exact.
    pub recall: f64,
}

enum Structure {
    Tree(Box<(Reading, tree::TreeIndex)>),
    Scan(Box<(Reading, crate::index::scan::Scan)>),
    Sparse(Box<sparse::SparseIndex>),
    /// Dense rows on other machines.
    Spread(Box<(Reading, Spread)>),
    /// Distances that the caller supplies. Of a function, the first row has been asked for.
    Given(Vec<f64>),
}

/// A space, with the data that it was made of.
pub(crate) struct View<'a> {
    space: &'a Space,
    pub search: Box<dyn Search + 'a>,
}

impl Deref for View<'_> {
    type Target = Space;

    fn deref(&self) -> &Space {
        self.space
    }
}

/// Is shown one neighbourhood after another.
pub(crate) type Each<'a> = &'a mut dyn FnMut(&Pool) -> Result<()>;

/// Is shown each new row's number and neighbourhood, on any thread.
pub(crate) type EachNew<'a> = &'a (dyn Fn(usize, &Pool) -> Result<()> + Sync);

/// The questions that a structure answers. A *neighbourhood* here is a pool of exact keys, which
/// holds all points within its core key and perhaps a few more.
pub(crate) trait Search: Sync {
    /// What the sparse graph can be made from, if it can.
    fn index(&self) -> Option<&dyn Index> {
        None
    }

    /// Whether finding neighbours is so cheap that it pays to search again for shorter lists.
    fn is_quick(&self) -> bool {
        false
    }

    /// The most neighbours that are worth storing in all, with lists about this long.
    fn stored_limit(&self, _typical_size: usize) -> usize {
        0
    }

    /// The sparse graph, unless there is no index or it would exceed the `limit`.
    fn graph(
        &self,
        density: &Density,
        serves: Serves,
        limit: usize,
        workers: &Workers,
    ) -> Result<Option<Graph>> {
        self.index().map_or(Ok(None), |index| {
            Graph::of(index, density, serves, &Budget::new(limit), workers)
        })
    }

    /// The walk that stores no graph. Given `core_keys`, it uses those.
    fn walk(
        &self,
        density: &Density,
        core_keys: Option<&[f64]>,
        groups: &Groups,
        workers: &Workers,
    ) -> Result<ClusterOrder>;

    /// All neighbour lists, if finding them together is quicker than [`Self::near`].
    fn lists(&self, _: &Density, _limit: usize, _: &Workers) -> Result<Option<Neighbourhoods>> {
        Ok(None)
    }

    /// The neighbourhoods of consecutive points, from a multiple of eight. Each holds its point.
    fn near(
        &self,
        points: Range<usize>,
        density: &Density,
        workers: &Workers,
        each: Each,
    ) -> Result<()>;

    /// Sets `keys` to those from a point to all points.
    fn all_keys(&self, point: u32, keys: &mut [f64], _: &Workers) -> Result<()> {
        let index = self.index().expect("a search without an index has its own way");
        index.keys(point, &(0..keys.len() as u32).collect::<Vec<_>>(), keys)
    }

    /// The neighbourhoods of new rows among the points.
    fn near_new(
        &self,
        queries: Data,
        density: &Density,
        workers: &Workers,
        each: EachNew,
    ) -> Result<()>;

    /// The cheapest offers to new rows.
    fn cheapest(
        &self,
        queries: Data,
        offerers: &Offerers,
        workers: &Workers,
    ) -> Result<Vec<Cheapest>>;
}

impl Space {
    fn new(
        structure: Structure,
        duplicates: Duplicates,
        first_rows: impl Into<Arc<[u32]>>,
        row_masses: &Masses,
        scale: Scale,
    ) -> Result<Self> {
        let first_rows = first_rows.into();
        let masses = duplicates.masses(&first_rows, row_masses)?;
        Ok(Self {
            structure,
            groups: Groups::new(duplicates, first_rows)?,
            masses,
            scale,
            recall: 1.0,
        })
    }

    /// For rows whose distances are not at hand. New rows can still be compared with them.
    pub fn of_distances(row_masses: &Masses, core_distances: &[f64]) -> Result<Self> {
        let (duplicates, scale) =
            (Duplicates::none(core_distances.len()), Scale::new(Shape::Identity, 1.0));
        let first_rows = duplicates.distinct_rows()?;
        Self::new(
            Structure::Given(Vec::new()),
            duplicates,
            first_rows,
            row_masses,
            scale.rounding_like(core_distances),
        )
    }

    #[cfg(test)]
    pub fn scan(&self) -> Option<&crate::index::scan::Scan> {
        if let Structure::Scan(scan) = &self.structure { Some(&scan.1) } else { None }
    }

    /// The number of points.
    pub fn len(&self) -> usize {
        self.groups.first_rows.len()
    }

    /// The number of columns of the features; `None` for distances.
    pub fn features(&self) -> Option<usize> {
        match &self.structure {
            Structure::Tree(tree) => Some(tree.0.features),
            Structure::Scan(scan) => Some(scan.0.features),
            Structure::Spread(spread) => Some(spread.0.features),
            Structure::Sparse(sparse) => Some(sparse.targets.matrix.view().columns()),
            Structure::Given(_) => None,
        }
    }

    /// Whether the fitted rows are packed as bits, which these new ones cannot be.
    pub fn is_too_coarse_for(&self, queries: Data, workers: &Workers) -> Result<bool> {
        match &self.structure {
            Structure::Scan(scan) => scan.0.is_too_coarse_for(queries, workers),
            _ => Ok(false),
        }
    }

    /// What the points offer, given the core distances of the rows.
    pub fn offerers(
        &self,
        core_distances: &[f64],
        max_eps: f64,
        workers: &Workers,
    ) -> Result<Offerers> {
        let zero_key = match &self.structure {
            Structure::Tree(tree) => tree.0.formula.zero_key(),
            Structure::Scan(scan) => scan.0.formula.zero_key(),
            Structure::Spread(spread) => spread.0.formula.zero_key(),
            Structure::Sparse(sparse) => sparse.targets.formula.zero_key(),
            Structure::Given(_) => 0.0,
        };
        Offerers::new(
            &self.groups.first_rows,
            core_distances,
            self.scale,
            max_eps,
            zero_key,
            workers,
        )
    }

    /// `data` is what the space was made of. Distances are needed only for questions about the
    /// fitted rows. If those are asked by `one_walk`, a symmetric function gives each pair once.
    pub fn over<'a>(
        &'a self,
        data: Option<&'a Data<'a>>,
        one_walk: Option<usize>,
        workers: &Workers,
    ) -> Result<View<'a>> {
        let other_rows = || Error::Invalid("these are not the rows that were indexed".into());
        let given = |reading: &'a Reading| {
            let given = data.and_then(Data::points);
            let fits = given.filter(|rows| {
                (rows.rows(), rows.columns()) == (self.groups.points.len(), reading.features)
            });
            fits.ok_or_else(other_rows)
        };
        let search: Box<dyn Search> = match &self.structure {
            Structure::Tree(tree) => Box::new(tree::TreeSearch {
                reading: &tree.0,
                index: &tree.1,
                given: given(&tree.0)?,
            }),
            Structure::Scan(scan) => {
                Box::new(scan::ScanSearch::new(&scan.0, &scan.1, given(&scan.0)?, workers))
            }
            Structure::Spread(spread) => {
                let (reading, spread) = &**spread;
                let (Some(&Data::Spread(shards, metric)), Formula::Numbers(geometry)) =
                    (data, &reading.formula)
                else {
                    return Err(other_rows());
                };
                let search = SpreadSearch::new(spread, Formed { shards, metric, geometry });
                Box::new(spread::Remote { reading, search })
            }
            Structure::Sparse(sparse) => Box::new(sparse.search()),
            Structure::Given(first_row) => {
                given::search(data.copied(), first_row, one_walk, &self.masses)?
            }
        };
        Ok(View { space: self, search })
    }
}
