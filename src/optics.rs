//! The entry point: parameters, and the choice of a route to the one result.

use crate::error::ensure;
use crate::graph::{Graph, Serves};
use crate::index::{Budget, Density, Masses};
use crate::ordering::{RowOffers, TreeOffers, copies_in_graph, walk, walk_edges};
use crate::runtime::Workers;
use crate::space::{Plan, Search, SearchMethod, Space};
use crate::{ClusterOrder, Data, Result, Runtime};

/// The parameters of an OPTICS fit.
///
/// ```
/// use optics_rs::{Dense, Optics};
///
/// let values = [0.0, 1.0, 2.0, 10.0, 11.0, 12.0];
/// let optics = Optics { max_eps: 5.0, ..Optics::new(2) };
/// let order = optics.fit(Dense::new(&values, 1)?)?;
/// assert_eq!(order.predecessor, [-1, 0, 1, -1, 3, 4]);
/// # Ok::<(), optics_rs::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Optics<'a> {
    /// The number of rows, itself included, within a row's core distance.
    pub min_samples: usize,
    /// Rows farther apart than this are never neighbours. It is infinite by default.
    pub max_eps: f64,
    /// How many rows each row counts as: finite and not negative. The default is one each.
    pub sample_weight: Option<&'a [f64]>,
    /// How to search dense features. It changes the speed only.
    pub search: SearchMethod,
    /// The most neighbours to store, on average for each point. A fit that would need more finds
    /// them as it goes, which is slower and gives the same result. The default is 128, or more
    /// while they take at most about 300 MB.
    pub stored_neighbours: Option<usize>,
    /// Threads, vector instructions and progress.
    pub runtime: Runtime<'a>,
}

// Storing neighbours is faster (the `min_samples` group of `cargo bench`), so only memory sets these:
// half a kilobyte a point, or 64 MB in all.
const STORED_NEIGHBOURS: usize = 128;
const ALWAYS_STORED: usize = 1 << 24;

/// Lists of half this length settle so little of the spanning tree that the graph for this
/// `min_samples`, which serves too, is a third quicker (the `min_samples` group of `make bench`).
const SHORTEST_LISTS: usize = 4;

impl Optics<'_> {
    /// The defaults, with this `min_samples`.
    pub fn new(min_samples: usize) -> Self {
        Self {
            min_samples,
            max_eps: f64::INFINITY,
            sample_weight: None,
            search: SearchMethod::Auto,
            stored_neighbours: None,
            runtime: Runtime::default(),
        }
    }

    /// Orders the rows. [`Dense`](crate::Dense) rows on their own are taken as Euclidean.
    ///
    /// # Errors
    /// If the data or a parameter is unusable, memory runs out, or the monitor stops the fit.
    pub fn fit<'d>(&self, data: impl Into<Data<'d>>) -> Result<ClusterOrder> {
        self.with_space(data.into(), true, &mut |space, workers| {
            self.order(space, self.min_samples, workers)
        })
    }

    pub(crate) fn with_space<T>(
        &self,
        data: Data,
        is_one_walk: bool,
        work: &mut dyn FnMut(&Space, &Workers) -> Result<T>,
    ) -> Result<T> {
        ensure!(
            self.max_eps >= 0.0,
            "max_eps must not be negative or NaN, but is {}",
            self.max_eps
        );
        let rows = data.rows();
        let masses = &Masses::of_rows(self.sample_weight, rows)?;
        masses.check(self.min_samples)?;
        self.runtime.run(data.size(), |workers| {
            let plan = Plan {
                min_samples: self.min_samples,
                max_eps: self.max_eps,
                masses,
                method: self.search,
                is_one_walk,
                workers,
            };
            plan.open(data, &mut |space| work(space, workers))
        })
    }

    pub(crate) fn order(
        &self,
        space: &Space,
        min_samples: usize,
        workers: &Workers,
    ) -> Result<ClusterOrder> {
        Ok(self.walk(space, min_samples, workers)?.of_fit(min_samples, self.sample_weight))
    }

    fn walk(&self, space: &Space, min_samples: usize, workers: &Workers) -> Result<ClusterOrder> {
        let density = Density::new(min_samples, self.max_eps, &space.masses, space.scale);
        let (groups, len) = (&space.groups, space.groups.first_rows.len());
        if matches!(space.search, Search::Tree(_))
            && min_samples.max(density.typical_size) <= SHORTEST_LISTS / 2
            && space.masses.check(SHORTEST_LISTS).is_ok()
            && let Some(edges) = self.shared_edges(space, SHORTEST_LISTS, workers)?
        {
            return edges.walk(space, min_samples, workers);
        }
        if let Some(graph) = self.graph(space, &density, Serves::ItsMinSamples, workers)? {
            return walk(graph, groups, workers);
        }
        match space.search {
            Search::Tree(tree) => walk(
                TreeOffers::new(tree, &tree.core_keys(&density, workers)?, density, workers)?,
                groups,
                workers,
            ),
            Search::Scan(scan) => walk(
                &mut RowOffers::new(&*scan.filter.to_rows(workers)?, len, density, workers)?,
                groups,
                workers,
            ),
            Search::Rows(rows) => {
                let mut offers = RowOffers::new(rows, len, density, workers)?;
                let mut order = walk(&mut offers, groups, workers)?;
                if let Some(copies) = offers.copies {
                    order.first_copies = copies.finish(&order.core_distances);
                }
                Ok(order)
            }
            Search::Edges(edges) => {
                let mut order = walk_edges(edges, &density, groups, workers)?;
                order.first_copies = copies_in_graph(edges, &order)?;
                Ok(order)
            }
        }
    }

    /// The most neighbours that may be stored in all.
    pub(crate) fn stored_limit(&self, space: &Space) -> usize {
        let len = space.groups.first_rows.len();
        // Finding neighbours during the walk takes twice as long in the plane, and far longer in many dimensions.
        let always = match space.search {
            Search::Tree(tree) if tree.blocks.columns > 3 => 4 * ALWAYS_STORED,
            _ => ALWAYS_STORED,
        };
        self.stored_neighbours
            .map_or((STORED_NEIGHBOURS * len).max(always), |each| each.saturating_mul(len))
    }

    /// The sparse graph, if the space has an index and the graph fits in linear memory.
    pub(crate) fn graph(
        &self,
        space: &Space,
        density: &Density,
        serves: Serves,
        workers: &Workers,
    ) -> Result<Option<Graph>> {
        let Some(index) = space.search.index() else { return Ok(None) };
        let (len, limit) = (index.rows().len(), self.stored_limit(space));
        // A finite radius may leave the lists far shorter than `min_samples`, so they are tried.
        if self.max_eps == f64::INFINITY && density.typical_size.saturating_mul(len) > limit {
            return Ok(None);
        }
        let budget = Budget::new(limit);
        match index.neighbourhoods(density, &budget, workers)? {
            Some(neighbourhoods) => {
                Graph::new(index, neighbourhoods, density, serves, &budget, workers)
            }
            None => Ok(None),
        }
    }
}
