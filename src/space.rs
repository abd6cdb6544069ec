//! Turns data into something searchable: the one place that chooses an index.
//!
//! Every choice gives the same result, so all that is at stake here is speed.

use crate::graph::{Duplicates, Groups, sparse_words};
use crate::index::rows::{
    BitRows, Bits, DenseRows, Formula, FunctionRows, HalfRows, MatrixRows, Rows, SparseRows,
    Tolerance,
};
use crate::index::scan::{ExactFilter, Filter, ProductFilter, Scan, Tiling};
use crate::index::tree::{Patience, Tree};
use crate::index::{Density, Index, Masses};
use crate::input::{OwnedSparse, check_row_count};
use crate::metric::kernel::Kernel;
use crate::metric::prepare::{Geometry, check_finite};
use crate::metric::scale::{Scale, Shape};
use crate::runtime::{Workers, memory};
use crate::{BooleanMetric, Data, Dense, Metric, Result, Sparse};

/// Up to this many columns the tree is never much slower than a scan.
const ALWAYS_TREE_COLUMNS: usize = 7;

/// On data whose spanning tree is costly to find in a tree, a scan costs about this many times its
/// own self-join.
const SPANNING_SCANS: usize = 2;

/// From this many columns, with at most one value in so many not zero, a pair costs less in an
/// inverted index than in the matrix product.
const SPARSE_COLUMNS: usize = 512;
const SPARSITY: usize = 100;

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

#[derive(Clone, Copy)]
pub(crate) enum Search<'a> {
    Tree(&'a Tree),
    Scan(&'a Scan<'a>),
    Rows(&'a dyn Rows),
    /// A directed graph whose values are keys.
    Edges(Sparse<'a>),
}

impl<'a> Search<'a> {
    pub fn index(self) -> Option<&'a dyn Index> {
        match self {
            Self::Tree(tree) => Some(tree),
            Self::Scan(scan) => Some(scan),
            Self::Rows(_) | Self::Edges(_) => None,
        }
    }
}

/// Searchable points, and how they stand for the rows.
pub(crate) struct Space<'a> {
    pub search: Search<'a>,
    pub groups: Groups<'a>,
    /// By point.
    pub masses: Masses,
    pub scale: Scale,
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
    /// Whether rows of distances will be asked for by one walk and nothing else.
    pub is_one_walk: bool,
    pub workers: &'a Workers<'a>,
}

type Work<'a, T> = &'a mut dyn FnMut(&Space) -> Result<T>;

/// Whether the Hamming distance of these rows is that of their bits.
pub(crate) fn is_binary(rows: Dense) -> bool {
    rows.values().iter().all(|&value| value == 0.0 || value == 1.0)
}

impl Plan<'_> {
    /// Indexes `data` and hands the result to `work`.
    pub fn open<T>(&self, data: Data, work: Work<T>) -> Result<T> {
        let rows = data.rows();
        check_row_count(rows)?;
        data.check_targets(rows)?;
        let plain = Scale::new(Shape::Identity, 1.0);
        match data {
            Data::Dense(points, &Metric::Boolean(metric)) => self.bits(points, metric, work),
            Data::Dense(points, Metric::Hamming) if is_binary(points) => {
                self.bits(points, BooleanMetric::Matching, work)
            }
            Data::Flags(points, metric) => self.bits(points, metric, work),
            Data::Dense(points, metric) => match self.as_sparse(points, metric)? {
                Some(points) => self.sparse(points.view(), metric, work),
                None => self.dense(points, metric, work),
            },
            Data::Sparse(points, metric) => self.sparse(points, metric, work),
            Data::Matrix(matrix) => self.given(
                Search::Rows(&MatrixRows::new(matrix)),
                rows,
                plain.fitted_to(matrix.values().iter().copied()),
                work,
            ),
            Data::Matrix32(matrix) => self.given(
                Search::Rows(&MatrixRows::new(matrix)),
                rows,
                plain.fitted_to(matrix.values().iter().map(|&distance| distance.into())),
                work,
            ),
            Data::Graph(graph) => {
                let distances = checked_edges(graph)?;
                self.given(
                    Search::Edges(graph.with_values(&distances)),
                    rows,
                    plain.fitted_to(distances.iter().copied()),
                    work,
                )
            }
            Data::Function(function) if function.is_symmetric() && self.is_one_walk => {
                let half = HalfRows::new(function, self.min_samples, self.masses)?;
                self.given(
                    Search::Rows(&half),
                    rows,
                    plain.fitted_to(half.first_row.iter().copied()),
                    work,
                )
            }
            Data::Function(function) => {
                let whole = FunctionRows::new(function, rows)?;
                let scale = plain.fitted_to(whole.first_row.iter().copied());
                self.given(Search::Rows(&whole), rows, scale, work)
            }
        }
    }

    /// Wide rows of nearly all zeros, such as one-hot ones, are searched faster by their columns.
    fn as_sparse(&self, points: Dense, metric: &Metric) -> Result<Option<OwnedSparse>> {
        let suits = matches!(metric, Metric::Euclidean | Metric::Manhattan | Metric::Cosine);
        if !suits || self.method != SearchMethod::Auto || points.columns() < SPARSE_COLUMNS {
            return Ok(None);
        }
        OwnedSparse::of_dense(points, points.values().len() / SPARSITY, self.workers)
    }

    fn given<T>(&self, search: Search, rows: usize, scale: Scale, work: Work<T>) -> Result<T> {
        let duplicates = Duplicates::none(rows);
        work(&self.space(search, &duplicates, &duplicates.distinct_rows()?, scale)?)
    }

    fn space<'a>(
        &self,
        search: Search<'a>,
        duplicates: &'a Duplicates,
        first_rows: &'a [u32],
        scale: Scale,
    ) -> Result<Space<'a>> {
        Ok(Space {
            search,
            groups: Groups::new(duplicates, first_rows)?,
            masses: duplicates.masses(first_rows, self.masses)?,
            scale,
        })
    }

    fn dense<T>(&self, points: Dense, metric: &Metric, work: Work<T>) -> Result<T> {
        let workers = self.workers;
        let (geometry, coordinates) = Geometry::dense(metric, points, workers)?;
        let points = coordinates.view();
        let duplicates = Duplicates::of_dense(points, &geometry, workers)?;
        let rows = duplicates.distinct_rows()?;
        let (len, columns) = (rows.len(), points.columns());

        let affordable = Costs::of(&geometry).affordable_leaves(len, self.min_samples);
        let is_sure = self.method == SearchMethod::Tree
            || (self.method == SearchMethod::Auto && columns <= ALWAYS_TREE_COLUMNS);
        let rows = if is_sure || (self.method == SearchMethod::Auto && affordable > 0) {
            let mut tree = Tree::new(points, rows, geometry.kernel.clone(), workers)?;
            if !is_sure {
                tree.patience = Patience::new((SPANNING_SCANS * affordable).saturating_mul(len));
            }
            let space =
                self.space(Search::Tree(&tree), &duplicates, tree.rows(), geometry.scale)?;
            let density = Density::new(self.min_samples, self.max_eps, &space.masses, space.scale);
            if is_sure || tree.leaves_per_packet(&density, affordable, workers)? <= affordable {
                let result = work(&space);
                if !tree.patience.is_lost() {
                    return result;
                }
            }
            tree.rows().to_vec()
        } else {
            rows
        };

        let tiling = Tiling::by_position(points, rows, workers)?;
        if ProductFilter::suits(&geometry) {
            self.scan(
                &tiling,
                &ProductFilter::new(points, &geometry, &tiling, workers)?,
                &duplicates,
                geometry.scale,
                work,
            )
        } else {
            let rows = DenseRows::new(points, &tiling.rows, &geometry.kernel, workers)?;
            self.scan(
                &tiling,
                &ExactFilter::new(rows, &tiling, geometry.largest_key()),
                &duplicates,
                geometry.scale,
                work,
            )
        }
    }

    fn bits<T>(
        &self,
        points: Dense<impl Copy + Into<f64> + Sync>,
        metric: BooleanMetric,
        work: Work<T>,
    ) -> Result<T> {
        let bits = Bits::pack(points, self.workers)?;
        let duplicates = Duplicates::find(
            points.rows(),
            |row| bits.row(row).iter(),
            |_| metric != BooleanMetric::RussellRao,
            self.workers,
        )?;
        let tiling = Tiling::in_order(duplicates.distinct_rows()?);
        let rows = BitRows::new(metric, (&bits, &tiling.rows), (&bits, &tiling.rows))?;
        self.scan(
            &tiling,
            &ExactFilter::new(rows, &tiling, 2.0),
            &duplicates,
            Scale::new(Shape::Identity, 1.0),
            work,
        )
    }

    fn scan<T>(
        &self,
        tiling: &Tiling,
        filter: &dyn Filter,
        duplicates: &Duplicates,
        scale: Scale,
        work: Work<T>,
    ) -> Result<T> {
        work(&self.space(
            Search::Scan(&Scan::new(tiling, filter)),
            duplicates,
            &tiling.rows,
            scale,
        )?)
    }

    fn sparse<T>(&self, points: Sparse, metric: &Metric, work: Work<T>) -> Result<T> {
        let (geometry, values) = sparse_geometry(metric, points)?;
        let points = points.with_values(&values);
        let words = |row| sparse_words(points, row);
        let collapses = |row| match &geometry {
            Some(geometry) => geometry.collapses(points.row(row).1),
            None => *metric != Metric::Boolean(BooleanMetric::RussellRao),
        };
        let duplicates = Duplicates::find(points.rows(), words, collapses, self.workers)?;
        let first_rows = duplicates.distinct_rows()?;
        let rows = SparseRows::new(
            Formula::of(metric, geometry.as_ref()),
            (points, &first_rows),
            (points, &first_rows),
        )?;
        let from_first = (1..first_rows.len()).map(|target| rows.merged_key(0, target));
        let scale = geometry.as_ref().map_or(Scale::new(Shape::Identity, 1.0), |geometry| {
            geometry.scale.fitted_to(from_first)
        });
        work(&self.space(Search::Rows(&rows), &duplicates, &first_rows, scale)?)
    }
}

/// The geometry of sparse rows, which a boolean metric does not have, and their prepared values.
pub(crate) fn sparse_geometry(
    metric: &Metric,
    points: Sparse,
) -> Result<(Option<Geometry>, Vec<f64>)> {
    if let Metric::Boolean(_) = metric {
        (0..points.rows()).try_for_each(|row| check_finite(row, points.row(row).1))?;
        memory::expect(points.values().len(), size_of::<f64>())?;
        return Ok((None, points.values().iter().map(|&value| f64::from(value != 0.0)).collect()));
    }
    Geometry::sparse(metric, points).map(|(geometry, values)| (Some(geometry), values))
}

/// The values of a graph of distances, checked.
pub(crate) fn checked_edges(graph: Sparse) -> Result<Vec<f64>> {
    memory::expect(graph.values().len(), size_of::<f64>())?;
    let (mut distances, tolerance) = (graph.values().to_vec(), Tolerance::of(graph.values()));
    (0..graph.rows()).try_for_each(|row| {
        tolerance.check(row, Some(graph.row(row).0), &mut distances[graph.span(row)])
    })?;
    Ok(distances)
}

/// What searches of dense rows cost, in nanoseconds. These are estimates; the `columns` group of
/// `cargo bench` shows whether they choose well.
pub(crate) struct Costs {
    /// To index a point.
    pub build: f64,
    /// For each query of a packet to visit a leaf.
    pub leaf: f64,
    /// To scan a pair.
    pub pair: f64,
}

impl Costs {
    pub fn of(geometry: &Geometry) -> Self {
        let columns = geometry.columns() as f64;
        let column_cost = match geometry.kernel {
            Kernel::Powers { p, .. } if Shape::root(p) == Shape::Root(p) => 100.0,
            Kernel::Canberra { .. } => 3.0,
            _ => 1.0,
        };
        let pair = if ProductFilter::suits(geometry) {
            0.08 + 0.009 * columns
        } else {
            0.3 + 0.05 * columns * column_cost
        };
        // Wide leaves miss the cache, and make the spanning tree search as much again.
        let width_cost = 1.0 + columns.min(128.0) / 128.0;
        Self { build: 8.0 * columns, leaf: 4.0 + 0.9 * columns * column_cost * width_cost, pair }
    }

    /// How many leaves a packet of queries may visit for the tree to beat a scan. Zero if even
    /// building the tree would cost a good part of the scan.
    fn affordable_leaves(&self, len: usize, min_samples: usize) -> usize {
        let (pairs, pools) =
            (3000.0 + 0.5 * len as f64 * self.pair, 150.0 * min_samples.saturating_sub(10) as f64);
        if self.build > 0.07 * pairs { 0 } else { ((pairs + pools) / self.leaf) as usize }
    }
}
