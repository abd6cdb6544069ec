//! The planner: the one place that chooses how data is searched.
//!
//! Every exact route gives the same result, so all that is at stake among them is speed. Whether a
//! route is approximate depends on the data and the parameters alone.

use std::sync::OnceLock;

use super::sparse::SparseIndex;
use super::tree::TreeIndex;
use super::{Reading, Space, Structure};
use crate::error::ensure;
use crate::index::blocks::BLOCK;
use crate::index::costs::Costs;
use crate::index::scan::{Scan, Squares, Tiling, Width};
use crate::index::tree::Tree;
use crate::index::{Index, rows};
use crate::input::{OwnedSparse, check_row_count};
use crate::metric::Formula;
use crate::metric::prepare::{Geometry, NARROW};
use crate::metric::scale::{Scale, Shape};
use crate::neighbours::Density;
use crate::points::{Duplicates, Masses, Points};
use crate::runtime::Workers;
use crate::{Data, Metric, Result, Sparse};

/// Beyond this many columns a tree is first tried on a sample: one point in 16, and at least so many.
pub(super) const SAMPLED_COLUMNS: usize = 16;
const LEAST_SAMPLE: usize = 4096;

/// On data whose spanning tree is costly to find in a tree, a scan costs about this many times its
/// own self-join.
const SPANNING_SCANS: usize = 2;

/// From this many columns, with at most one value in so many not zero, a pair costs less in an
/// inverted index than in a scan.
const SPARSE_COLUMNS: usize = 128;
const SPARSITY: usize = 50;

/// A way to search, for testing that all give one result. See [`Optics::search`](crate::Optics).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum SearchMethod {
    /// Choose by measuring how well a tree prunes on a sample of the data.
    #[default]
    Auto,
    /// A KD-tree.
    Tree,
    /// All pairs, a tile at a time.
    Scan,
}

/// What is known of the searches to come.
#[derive(Clone, Copy)]
pub(crate) struct Plan<'a> {
    /// The largest that will be used.
    pub min_samples: usize,
    pub max_eps: f64,
    /// By row.
    pub masses: &'a Masses,
    pub method: SearchMethod,
    /// The share of the true neighbours to find.
    pub recall: f64,
    /// Whether zeros and ones under the Hamming distance may be packed as bits.
    pub may_pack: bool,
    pub workers: &'a Workers<'a>,
}

/// What becomes of a trial of the tree.
enum Trial {
    Prunes(Box<TreeIndex>),
    /// A scan is cheaper. These are the rows again.
    Loses(Vec<u32>),
}

impl Plan<'_> {
    /// Indexes `data`.
    pub fn open(&self, data: Data) -> Result<Space> {
        check_row_count(data.rows())?;
        ensure!(data.features() != Some(0), "the data has no columns");
        data.check_targets(data.rows())?;
        match (data.metric(), data.points(), data) {
            (Some(metric), _, Data::Sparse(rows, _)) => self.sparse(rows, metric),
            (Some(metric), _, Data::Spread(shards, _)) => self.spread(shards, metric),
            (Some(metric), Some(rows), _) => {
                if let Some(space) = self.approximate(rows, &metric)? {
                    return Ok(space);
                }
                match self.as_sparse(rows, &metric)? {
                    Some(rows) => self.sparse(rows.view(), metric),
                    None => self.dense(rows, metric),
                }
            }
            _ => self.given(data),
        }
    }

    fn given(&self, data: Data) -> Result<Space> {
        let (plain, mut first_row) = (Scale::new(Shape::Identity, 1.0), Vec::new());
        let scale = match data {
            Data::Matrix(matrix) => plain.fitted_to(matrix.values().iter().copied()),
            Data::Matrix32(matrix) => {
                plain.fitted_to(matrix.values().iter().map(|&distance| distance.into()))
            }
            Data::Graph(graph) => plain.fitted_to(graph.values().iter().copied()),
            Data::Function(function) => {
                first_row = rows::first_row(function, data.rows(), true)?;
                plain.fitted_to(first_row.iter().copied())
            }
            Data::Dense(..)
            | Data::Stored(..)
            | Data::Spread(..)
            | Data::Sparse(..)
            | Data::Flags(..) => {
                unreachable!("features have a metric")
            }
        };
        let duplicates = Duplicates::none(data.rows());
        let first_rows = duplicates.distinct_rows()?;
        Space::new(Structure::Given(first_row), duplicates, first_rows, self.masses, scale)
    }

    /// Wide rows of nearly all zeros, such as one-hot ones, are searched faster by their columns.
    fn as_sparse(&self, rows: Points, metric: &Metric) -> Result<Option<OwnedSparse>> {
        let suits = matches!(metric, Metric::Euclidean | Metric::Manhattan | Metric::Cosine);
        if !suits || self.method != SearchMethod::Auto || rows.columns() < SPARSE_COLUMNS {
            return Ok(None);
        }
        rows.to_sparse(rows.rows() * rows.columns() / SPARSITY, self.workers)
    }

    fn sparse(&self, rows: Sparse, metric: Metric) -> Result<Space> {
        let (index, duplicates) = SparseIndex::new(metric, rows, self.workers)?;
        let (first_rows, scale) = (index.targets.rows.clone(), index.scale());
        Space::new(Structure::Sparse(Box::new(index)), duplicates, first_rows, self.masses, scale)
    }

    fn dense(&self, given: Points, metric: Metric) -> Result<Space> {
        let workers = self.workers;
        let reading = Reading::new(metric, given, self.may_pack, workers)?;
        let (points, formula, scale) =
            (reading.form.of(given), &reading.formula, reading.formula.scale());
        let duplicates = Duplicates::of_dense(points, |row| formula.collapses(row), workers)?;
        let rows = duplicates.distinct_rows()?;
        let scan = match formula {
            Formula::Sets(_) => {
                Scan::new(formula, points, Tiling::in_order(rows), Width::Byte, workers)?
            }
            Formula::Numbers(geometry) => {
                match self.try_tree(points, rows, geometry, &duplicates)? {
                    Trial::Prunes(index) => {
                        let first_rows = index.tree.rows.clone();
                        return Space::new(
                            Structure::Tree(Box::new((reading, *index))),
                            duplicates,
                            first_rows,
                            self.masses,
                            scale,
                        );
                    }
                    Trial::Loses(rows) => {
                        let (costs, tiling) = (
                            Costs::of(geometry),
                            Tiling::by_position(points, rows, Squares::of(geometry), workers)?,
                        );
                        let masses = duplicates.masses(&tiling.rows, self.masses)?;
                        let density = Density::new(self.min_samples, self.max_eps, &masses, scale);
                        let affordable = costs.affordable_verifications(tiling.rows.len() / 2);
                        Scan::new(formula, points, tiling, costs.width(), workers)?
                            .tuned(formula, points, &density, affordable, workers)?
                    }
                }
            }
        };
        let first_rows = scan.tiling.rows.clone();
        Space::new(
            Structure::Scan(Box::new((reading, scan))),
            duplicates,
            first_rows,
            self.masses,
            scale,
        )
    }

    fn try_tree(
        &self,
        points: Points,
        rows: Vec<u32>,
        geometry: &Geometry,
        duplicates: &Duplicates,
    ) -> Result<Trial> {
        let (len, columns, workers) = (rows.len(), points.columns(), self.workers);
        let build = |rows| Tree::new(points, rows, geometry.kernel.clone(), workers);
        let prunes = |tree, visit_limit| {
            Trial::Prunes(Box::new(TreeIndex { tree, visit_limit, kiddo: OnceLock::new() }))
        };
        let costs = Costs::of(geometry);
        let affordable = costs.affordable_leaves(len, self.min_samples);
        match self.method {
            SearchMethod::Tree => return Ok(prunes(build(rows)?, usize::MAX)),
            // Up to here the tree is never much slower than a scan.
            SearchMethod::Auto if columns <= NARROW => return Ok(prunes(build(rows)?, usize::MAX)),
            SearchMethod::Auto if affordable > 0 => {}
            _ => return Ok(Trial::Loses(rows)),
        }
        let step = (len / LEAST_SAMPLE).min(16);
        if columns > SAMPLED_COLUMNS && step >= 4 {
            // The whole tree visits no fewer leaves, and is no use if this one visits most of its own.
            let sample = build(rows.iter().copied().step_by(step).collect())?;
            let (masses, most) =
                (Masses::equal(sample.rows().len()), affordable.min(len / step / BLOCK * 3 / 4));
            let density =
                Density::new(self.min_samples.min(10), self.max_eps, &masses, geometry.scale);
            if !sample.visits_at_most(|_| most, &density, workers)? {
                return Ok(Trial::Loses(rows));
            }
        }
        let tree = build(rows)?;
        let masses = duplicates.masses(tree.rows(), self.masses)?;
        let density = Density::new(self.min_samples, self.max_eps, &masses, geometry.scale);
        if tree.visits_at_most(|length| costs.affordable_leaves(len, length), &density, workers)? {
            Ok(prunes(tree, (SPANNING_SCANS * affordable).saturating_mul(len)))
        } else {
            Ok(Trial::Loses(tree.rows().to_vec()))
        }
    }
}
