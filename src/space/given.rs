//! Answers from whole rows of keys, and from the edges of a graph: for distances that the caller
//! supplies, and for sparse features.

use std::ops::Range;

use super::{Each, EachNew, Search};
use crate::index::offer::{Cheapest, Offerers};
use crate::index::rows::{self, FunctionRows, HalfRows, MatrixRows, Rows, Tolerance};
use crate::neighbours::{Density, Pool};
use crate::ordering::{
    EdgeOffers, RowOffers, copies_in_graph, edge_neighbourhood, walk, walk_edges,
};
use crate::points::{Groups, Masses};
use crate::runtime::{Workers, memory, spans};
use crate::{ClusterOrder, Data, Error, Result, Sparse};

/// The keys from some rows to the points.
pub(super) enum Keys<'a> {
    Rows(Box<dyn Rows + 'a>),
    /// A graph, and its checked values.
    Edges(Sparse<'a>, Vec<f64>),
}

impl<'a> Keys<'a> {
    /// The first row is that of a function.
    fn of(data: Data<'a>, first_row: &'a [f64]) -> Result<Self> {
        Ok(Self::Rows(match data {
            Data::Matrix(matrix) => Box::new(MatrixRows::new(matrix)),
            Data::Matrix32(matrix) => Box::new(MatrixRows::new(matrix)),
            Data::Function(function) => Box::new(FunctionRows::new(function, first_row)),
            Data::Graph(graph) => {
                memory::expect(graph.values().len(), size_of::<f64>())?;
                let (mut distances, tolerance) =
                    (graph.values().to_vec(), Tolerance::of(graph.values()));
                for row in 0..graph.rows() {
                    tolerance.check(
                        row,
                        Some(graph.row(row).0),
                        &mut distances[graph.span(row)],
                    )?;
                }
                return Ok(Self::Edges(graph, distances));
            }
            Data::Dense(..)
            | Data::Stored(..)
            | Data::Spread(..)
            | Data::Sparse(..)
            | Data::Flags(..) => {
                return Err(Error::Invalid("these are features, where distances are due".into()));
            }
        }))
    }

    /// Shows `each` the neighbourhoods of some rows, which are the points themselves or new ones.
    fn near(
        &self,
        queries: Range<usize>,
        are_points: bool,
        density: &Density,
        workers: &Workers,
        each: Each,
    ) -> Result<()> {
        let (mut keys, mut pool) = (Vec::new(), Pool::default());
        for query in queries {
            match self {
                Self::Rows(rows) => {
                    keys.resize(density.masses.len(), 0.0);
                    rows.fill(query, &mut keys, workers.arch)?;
                    rows::neighbourhood(
                        &**rows,
                        (query, are_points),
                        density,
                        &keys,
                        &mut pool,
                        true,
                        workers.arch,
                    );
                    workers.advance(0)?;
                }
                Self::Edges(graph, keys) => edge_neighbourhood(
                    graph.with_values(keys),
                    (query, are_points),
                    density,
                    &mut pool,
                ),
            }
            each(&pool)?;
        }
        Ok(())
    }
}

/// Turns new rows into their keys, and hands those to a closure.
pub(super) trait Comparer: Sync {
    fn compare(
        &self,
        queries: Data,
        workers: &Workers,
        work: &mut dyn FnMut(&Keys) -> Result<()>,
    ) -> Result<()>;
}

/// New rows come as their distances to this many points.
struct AsGiven(usize);

impl Comparer for AsGiven {
    fn compare(
        &self,
        queries: Data,
        _: &Workers,
        work: &mut dyn FnMut(&Keys) -> Result<()>,
    ) -> Result<()> {
        let first_row = match queries {
            Data::Function(function) => rows::first_row(function, self.0, false)?,
            _ => Vec::new(),
        };
        work(&Keys::of(queries, &first_row)?)
    }
}

pub(super) struct RowSearch<'a, C> {
    /// Those among the points, if they are at hand.
    pub keys: Option<Keys<'a>>,
    pub comparer: C,
}

/// The search of given distances. `one_walk` is the `min_samples` of the only walk to come, if so.
pub(super) fn search<'a>(
    data: Option<Data<'a>>,
    first_row: &'a [f64],
    one_walk: Option<usize>,
    masses: &'a Masses,
) -> Result<Box<dyn Search + 'a>> {
    let keys = match (data, one_walk) {
        (Some(Data::Function(function)), Some(min_samples)) if function.is_symmetric() => {
            Some(Keys::Rows(Box::new(HalfRows::new(function, first_row, min_samples, masses)?)))
        }
        _ => data.map(|data| Keys::of(data, first_row)).transpose()?,
    };
    Ok(Box::new(RowSearch { keys, comparer: AsGiven(masses.len()) }))
}

impl<C> RowSearch<'_, C> {
    fn keys(&self) -> Result<&Keys<'_>> {
        self.keys
            .as_ref()
            .ok_or_else(|| Error::Invalid("this needs the distances among the fitted rows".into()))
    }
}

impl<C: Comparer> Search for RowSearch<'_, C> {
    fn walk(
        &self,
        density: &Density,
        core_keys: Option<&[f64]>,
        groups: &Groups,
        workers: &Workers,
    ) -> Result<ClusterOrder> {
        match self.keys()? {
            Keys::Rows(rows) => {
                let mut offers =
                    RowOffers::new(&**rows, groups.first_rows.len(), *density, core_keys, workers)?;
                let mut order = walk(&mut offers, groups, workers)?;
                if let Some(copies) = offers.copies {
                    order.first_copies = copies.finish(&order.core_distances);
                }
                Ok(order)
            }
            Keys::Edges(graph, keys) => {
                let (edges, Density { scale, max_key, .. }) = (graph.with_values(keys), *density);
                let order = match core_keys {
                    Some(core_keys) => {
                        walk(EdgeOffers { edges, core_keys, scale, max_key }, groups, workers)?
                    }
                    None => walk_edges(edges, density, groups, workers)?,
                };
                Ok(ClusterOrder { first_copies: copies_in_graph(edges, &order)?, ..order })
            }
        }
    }

    fn near(
        &self,
        points: Range<usize>,
        density: &Density,
        workers: &Workers,
        each: Each,
    ) -> Result<()> {
        self.keys()?.near(points, true, density, workers, each)
    }

    fn all_keys(&self, point: u32, keys: &mut [f64], workers: &Workers) -> Result<()> {
        let Keys::Rows(rows) = self.keys()? else {
            return Err(Error::Invalid("a graph lacks some distances".into()));
        };
        rows.fill(point as usize, keys, workers.arch)?;
        keys.iter_mut()
            .enumerate()
            .for_each(|(target, key)| *key = rows.exact(point as usize, target, *key));
        Ok(())
    }

    fn near_new(
        &self,
        queries: Data,
        density: &Density,
        workers: &Workers,
        each: EachNew,
    ) -> Result<()> {
        self.comparer.compare(queries, workers, &mut |keys| {
            let near = |rows: Range<usize>| {
                let mut numbers = rows.clone();
                keys.near(rows.clone(), false, density, workers, &mut |pool| {
                    each(numbers.next().unwrap_or(0), pool)
                })?;
                workers.advance(rows.len())
            };
            workers.map(spans(queries.rows(), 16), near).map(drop)
        })
    }

    fn cheapest(
        &self,
        queries: Data,
        offerers: &Offerers,
        workers: &Workers,
    ) -> Result<Vec<Cheapest>> {
        let mut found = Vec::new();
        self.comparer.compare(queries, workers, &mut |keys| {
            found = match keys {
                Keys::Rows(rows) => offerers.along_rows(&**rows, queries.rows(), workers)?,
                Keys::Edges(graph, keys) => {
                    offerers.along_edges(graph.with_values(keys), workers)?
                }
            };
            Ok(())
        })?;
        Ok(found)
    }
}
