//! The entry point: parameters, and the choice of a route to the one result.

use crate::error::ensure;
use crate::graph::{Graph, Serves, SharedEdges};
use crate::metric::scale::Scale;
use crate::neighbours::Density;
use crate::ordering::{walk_edges, walk_graph};
use crate::points::Masses;
use crate::runtime::Workers;
use crate::space::{Plan, SearchMethod, Space, View};
use crate::{ClusterOrder, Data, Reserved, Result, Runtime};

/// The parameters of an OPTICS fit.
///
/// ```
/// use optics_rs::{Dense, Optics};
///
/// let values = [0.0, 1.0, 2.0, 10.0, 11.0, 12.0];
/// let optics = Optics { max_eps: 5.0, ..Optics::new(2) };
/// let order = optics.fit(Dense::new(&values, 1)?)?;
/// assert_eq!(order.predecessor[2].get(), Some(1));
/// assert_eq!(order.predecessor[3].get(), None);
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
    /// The share of each row's true nearest neighbours to find: above 0, and at most 1. The default,
    /// 1, is exact. Below that, many wide dense rows under the Euclidean distance, the cosine or their
    /// kin are searched approximately, where that is quicker. See [`ClusterOrder::recall`].
    pub recall: f64,
    /// For tests: how to search dense features. It changes the speed only.
    #[doc(hidden)]
    pub search: SearchMethod,
    /// For tests: the most neighbours to store, on average for each point. A fit that needs more finds
    /// them as it goes, which is slower and gives the same result. The default is 128, or more
    /// while they take at most about 300 MB.
    #[doc(hidden)]
    pub stored_neighbours: Option<usize>,
    /// Threads and progress.
    pub runtime: Runtime<'a>,
    #[doc(hidden)]
    pub reserved: Reserved,
}

impl Optics<'_> {
    /// The defaults, with this `min_samples`.
    pub fn new(min_samples: usize) -> Self {
        Self {
            min_samples,
            max_eps: f64::INFINITY,
            sample_weight: None,
            recall: 1.0,
            search: SearchMethod::Auto,
            stored_neighbours: None,
            runtime: Runtime::default(),
            reserved: Reserved,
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

    /// Indexes `data`, and hands it to `work`. That `is_one_walk` if it is this fit and nothing else.
    pub(crate) fn with_space<T>(
        &self,
        data: Data,
        is_one_walk: bool,
        work: &mut dyn FnMut(&View, &Workers) -> Result<T>,
    ) -> Result<T> {
        self.keeping_space(data, is_one_walk, work).map(|(result, _)| result)
    }

    /// [`Self::with_space`], which returns the space too, for later questions.
    pub(crate) fn keeping_space<T>(
        &self,
        data: Data,
        is_one_walk: bool,
        work: &mut dyn FnMut(&View, &Workers) -> Result<T>,
    ) -> Result<(T, Space)> {
        self.runtime.run(data.size(), |workers| {
            let space = self.open(data, true, workers)?;
            let result = work(
                &space.over(Some(&data), is_one_walk.then_some(self.min_samples), workers)?,
                workers,
            )?;
            Ok((result, space))
        })
    }

    pub(crate) fn open(&self, data: Data, may_pack: bool, workers: &Workers) -> Result<Space> {
        let Self { min_samples, max_eps, recall, search: method, .. } = *self;
        ensure!(
            recall > 0.0 && recall <= 1.0,
            "recall must be above 0 and at most 1, not {recall}"
        );
        ensure!(max_eps >= 0.0, "max_eps must not be negative or NaN, but is {max_eps}");
        let masses = &Masses::of_rows(self.sample_weight, data.rows())?;
        masses.check(min_samples)?;
        Plan { min_samples, max_eps, masses, method, recall, may_pack, workers }.open(data)
    }

    pub(crate) fn order(
        &self,
        space: &View,
        min_samples: usize,
        workers: &Workers,
    ) -> Result<ClusterOrder> {
        let density = Density::new(min_samples, self.max_eps, &space.masses, space.scale);
        let order = match self.graph(space, &density, Serves::ItsMinSamples, workers)? {
            Some(graph) => {
                walk_graph(graph, space.search.index(), &density, &space.groups, workers)?
            }
            None => space.search.walk(&density, None, &space.groups, workers)?,
        };
        Ok(ClusterOrder { recall: space.recall, ..order.of_fit(min_samples, self.sample_weight) })
    }

    /// The most neighbours that may be stored in all.
    pub(crate) fn stored_limit(&self, space: &View, density: &Density) -> usize {
        let given = self.stored_neighbours.filter(|_| space.recall == 1.0);
        let given = given.map(|each| each.saturating_mul(space.len()));
        given.unwrap_or_else(|| space.search.stored_limit(density.typical_size))
    }

    /// The sparse graph, if the space has an index and the graph fits in linear memory.
    fn graph(
        &self,
        space: &View,
        density: &Density,
        serves: Serves,
        workers: &Workers,
    ) -> Result<Option<Graph>> {
        let limit = self.stored_limit(space, density);
        space.search.graph(density, serves, limit, workers)
    }

    /// The edges that serve `largest` and every smaller value, if a graph can be stored.
    pub(crate) fn shared_edges(
        &self,
        space: &View,
        largest: usize,
        workers: &Workers,
    ) -> Result<Option<SharedEdges>> {
        let density = Density::new(largest, self.max_eps, &space.masses, space.scale);
        let graph = self.graph(space, &density, Serves::SmallerOnesToo, workers)?;
        let both = graph.zip(space.search.index());
        both.map(|(graph, index)| SharedEdges::new(&graph, index, space.scale, workers)).transpose()
    }

    pub(crate) fn order_along(
        &self,
        edges: &SharedEdges,
        space: &Space,
        min_samples: usize,
        workers: &Workers,
    ) -> Result<ClusterOrder> {
        let density = Density::new(min_samples, f64::INFINITY, &space.masses, Scale::OF_LEVELS);
        let order = walk_edges(edges.0.view(), &density, &space.groups, workers)?;
        Ok(order.of_fit(min_samples, self.sample_weight))
    }
}
