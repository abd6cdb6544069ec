//! Rows of keys between sparse points, through an inverted index.
//!
//! A query touches only the targets that share a column with it. That gives cosine and boolean
//! keys exactly. A key that is a sum over columns equals the two rows' keys to the origin, corrected
//! in the shared columns; with a margin for rounding that is a lower bound, and a merge of the two
//! rows gives the exact key, which is the dense one.

use pulp::{Arch, Scalar, Simd};

use super::Rows;
use crate::input::OwnedSparse;
use crate::metric::kernel::{Fold, Kernel, WithFold, share};
use crate::metric::{BooleanMetric, Formula};
use crate::runtime::{memory, vectorised};
use crate::{Result, Sparse};

/// A sweep in vectors covers this many targets in the time of one scattered update. So a column in
/// which one target in so many is not zero is listed whole.
const CROWDED: usize = 6;

/// For each column, the targets that are not zero there, or all of them, with their values.
#[derive(Debug)]
struct Postings {
    /// The columns in use, in ascending order.
    columns: Vec<u32>,
    offsets: Vec<usize>,
    targets: Vec<u32>,
    values: Vec<f64>,
    /// What a row like these reads of each target, on average, in words of a sweep.
    width: f64,
}

impl Postings {
    fn new(matrix: Sparse, rows: &[u32]) -> Result<Self> {
        memory::expect(matrix.values().len(), 48)?;
        let mut entries = Vec::with_capacity(matrix.values().len());
        for (target, &row) in (0u32..).zip(rows) {
            entries.extend(entries_of(matrix, row).map(|(column, value)| (column, target, value)));
        }
        entries.sort_unstable_by_key(|&(column, target, _)| {
            u64::from(column) << 32 | u64::from(target)
        });
        let (mut columns, mut offsets) = (Vec::new(), vec![0]);
        let (mut targets, mut values, mut width) = (Vec::new(), Vec::new(), 0.0);
        for column in entries.chunk_by(|a, b| a.0 == b.0) {
            let (start, is_crowded) = (values.len(), column.len() * CROWDED >= rows.len());
            let len = if is_crowded { rows.len() } else { column.len() };
            memory::grow(&mut targets, len)?;
            memory::grow(&mut values, len)?;
            if is_crowded {
                targets.extend(0..len as u32);
                values.resize(start + len, 0.0);
                column
                    .iter()
                    .for_each(|&(_, target, value)| values[start + target as usize] = value);
            } else {
                targets.extend(column.iter().map(|&(_, target, _)| target));
                values.extend(column.iter().map(|&(_, _, value)| value));
            }
            let density = column.len() as f64 / rows.len() as f64;
            width += density * (density * CROWDED as f64).min(1.0);
            columns.push(column[0].0);
            offsets.push(start + len);
        }
        Ok(Self { columns, offsets, targets, values, width })
    }

    /// Applies `step` to the key and the value of each target in a column. A value of zero must
    /// leave a key as it is.
    #[inline(always)]
    fn update(&self, column: u32, keys: &mut [f64], step: impl Fn(f64, f64) -> f64) {
        let span = self
            .columns
            .binary_search(&column)
            .map_or(0..0, |at| self.offsets[at]..self.offsets[at + 1]);
        if span.len() == keys.len() {
            for (key, &value) in keys.iter_mut().zip(&self.values[span]) {
                *key = step(*key, value);
            }
        } else {
            for (&target, &value) in self.targets[span.clone()].iter().zip(&self.values[span]) {
                keys[target as usize] = step(keys[target as usize], value);
            }
        }
    }
}

#[inline(always)]
fn entries_of(matrix: Sparse<'_>, row: u32) -> impl Iterator<Item = (u32, f64)> + Clone {
    let (columns, values) = matrix.row(row as usize);
    columns.iter().copied().zip(values.iter().copied()).filter(|&(_, value)| value != 0.0)
}

/// A matrix, and the row of it for each query or target.
type Selection<'a> = (Sparse<'a>, &'a [u32]);

/// What a key is made by.
#[derive(Clone, Copy)]
enum Rule<'a> {
    Kernel(&'a Kernel),
    Sets(BooleanMetric),
}

impl<'a> Rule<'a> {
    fn of(formula: &'a Formula) -> Self {
        match formula {
            Formula::Numbers(geometry) => Self::Kernel(&geometry.kernel),
            Formula::Sets(sets) => Self::Sets(sets.metric),
        }
    }

    /// A row's key to the origin, or its total, or its number of true columns.
    fn size(self, matrix: Sparse, row: u32) -> f64 {
        let entries = entries_of(matrix, row);
        match self {
            Self::Kernel(Kernel::BrayCurtis { .. }) => entries.map(|(_, value)| value).sum(),
            Self::Kernel(kernel) => {
                kernel.key(entries.map(|(column, value)| (column as usize, (value, 0.0))))
            }
            Self::Sets(_) => entries.count() as f64,
        }
    }
}

/// The most entries in a row, and the largest value if all are whole numbers.
fn extremes(matrix: Sparse) -> (usize, f64) {
    let longest = (0..matrix.rows()).map(|row| matrix.span(row).len()).max().unwrap_or(0);
    let sizes = matrix
        .values()
        .iter()
        .map(|value| if value.fract() == 0.0 { value.abs() } else { f64::INFINITY });
    (longest, sizes.fold(0.0, f64::max))
}

/// The inverted index of some rows of a matrix, which it owns.
pub(crate) struct SparseTargets {
    pub formula: Formula,
    pub matrix: OwnedSparse,
    pub rows: Vec<u32>,
    postings: Postings,
    sizes: Vec<f64>,
    extremes: (usize, f64),
}

impl SparseTargets {
    pub fn new(formula: Formula, matrix: OwnedSparse, rows: Vec<u32>) -> Result<Self> {
        let (view, rule) = (matrix.view(), Rule::of(&formula));
        let (postings, extremes) = (Postings::new(view, &rows)?, extremes(view));
        let sizes = rows.iter().map(|&row| rule.size(view, row)).collect();
        Ok(Self { formula, matrix, rows, postings, sizes, extremes })
    }
}

pub(crate) struct SparseRows<'a> {
    formula: Rule<'a>,
    queries: Selection<'a>,
    targets: Selection<'a>,
    postings: &'a Postings,
    /// Each target's [size](Rule::size).
    sizes: &'a [f64],
    /// The share of two rows' sizes by which a corrected sum may exceed their key. At one,
    /// there is no bound but zero.
    margin: f64,
}

impl<'a> SparseRows<'a> {
    /// Without `queries`, the targets are the queries too.
    pub fn new(targets: &'a SparseTargets, queries: Option<Selection<'a>>) -> Self {
        let SparseTargets { formula, matrix, rows, postings, sizes, extremes: own } = targets;
        let (formula, targets) = (Rule::of(formula), (matrix.view(), &rows[..]));
        let (queries, theirs) =
            queries.map_or((targets, *own), |queries| (queries, extremes(queries.0)));
        let (terms, largest) = ((own.0 + theirs.0 + 4) as f64, own.1.max(theirs.1));
        // Sums of small whole numbers are exact, which spares counts and one-hot rows all merges.
        let are_whole = largest * largest * terms < 1e14;
        let margin = match formula {
            Rule::Kernel(kernel) => kernel.sparse_margin(terms, are_whole),
            Rule::Sets(_) => 0.0,
        };
        Self { formula, queries, targets, postings, sizes, margin }
    }
}

struct Fill<'a>(&'a SparseRows<'a>, u32, &'a mut [f64]);

impl WithFold for Fill<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd, F: Fold>(self, _: S, fold: F) {
        let Self(rows, row, keys) = self;
        let entries = entries_of(rows.queries.0, row);
        if let Rule::Kernel(Kernel::Cosine { .. }) = rows.formula {
            keys.fill(0.0);
            for (column, a) in entries {
                rows.postings
                    .update(column, keys, |key, b| fold.step(Scalar, column as usize, key, a, b));
            }
            for key in keys {
                *key = fold.finish(Scalar, *key);
            }
        } else if rows.margin >= 1.0 {
            keys.fill(0.0);
        } else {
            let size = rows.formula.size(rows.queries.0, row);
            for (key, other) in keys.iter_mut().zip(rows.sizes) {
                *key = (size + other) * (1.0 - rows.margin);
            }
            for (column, a) in entries {
                let alone = fold.step(Scalar, column as usize, 0.0, a, 0.0);
                rows.postings.update(column, keys, |key, b| {
                    key + (fold.step(Scalar, column as usize, 0.0, a, b)
                        - fold.step(Scalar, column as usize, alone, 0.0, b))
                });
            }
            if F::IS_SHARE {
                for (key, other) in keys.iter_mut().zip(rows.sizes) {
                    *key = share(Scalar, *key, size + other);
                }
            }
        }
    }
}

impl Rows for SparseRows<'_> {
    fn fill(&self, query: usize, keys: &mut [f64], arch: Arch) -> Result<()> {
        let (matrix, row) = (self.queries.0, self.queries.1[query]);
        match self.formula {
            Rule::Kernel(kernel) => kernel.dispatch(arch, Fill(self, row, keys)),
            Rule::Sets(metric) => vectorised(
                arch,
                #[inline(always)]
                || {
                    keys.fill(0.0);
                    for (column, _) in entries_of(matrix, row) {
                        self.postings.update(column, keys, |shared, is_true| shared + is_true);
                    }
                    metric.convert(
                        matrix.columns() as f64,
                        self.formula.size(matrix, row),
                        self.sizes,
                        keys,
                    );
                },
            ),
        }
        Ok(())
    }

    fn width(&self) -> usize {
        self.postings.width as usize
    }

    fn exact(&self, query: usize, target: usize, bound: f64) -> f64 {
        if self.margin > 0.0 { self.merged_key(query, target) } else { bound }
    }
}

impl SparseRows<'_> {
    /// The key of one pair, from the columns of both in order.
    pub fn merged_key(&self, query: usize, target: usize) -> f64 {
        let Rule::Kernel(kernel) = self.formula else {
            unreachable!("set distances need no merge")
        };
        let (a_columns, a_values) = self.queries.0.row(self.queries.1[query] as usize);
        let (b_columns, b_values) = self.targets.0.row(self.targets.1[target] as usize);
        let (mut a, mut b) = (0, 0);
        kernel.key(std::iter::from_fn(|| {
            let (next_a, next_b) = (a_columns.get(a), b_columns.get(b));
            let column = *next_a.into_iter().chain(next_b).min()?;
            let take = |next: Option<&u32>, at: &mut usize, values: &[f64]| {
                let is_here = next == Some(&column);
                *at += usize::from(is_here);
                if is_here { values[*at - 1] } else { 0.0 }
            };
            Some((
                column as usize,
                (take(next_a, &mut a, a_values), take(next_b, &mut b, b_values)),
            ))
        }))
    }
}
