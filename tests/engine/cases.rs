//! Generated inputs, aimed at ties, and the routes that a fit can take.

use optics_rs::{
    BooleanMetric, Data, Dense, DistanceFunction, Instructions, Metric, Optics, Result, Runtime,
    SearchMethod, Sparse,
};
use rand::prelude::*;
use rand_distr::StandardNormal;

use crate::twin::{self, Matrix};

#[derive(Debug, Clone, Copy)]
pub enum Shape {
    Continuous,
    Integer,
    OneDecimal,
    Duplicates,
    Grid,
    MostlyZero,
    /// Far from the origin, with columns of very different scale.
    Offset,
    /// Groups of rows that differ in their last digits.
    NearDuplicates,
    HeavyTails,
    /// A number, and the cluster as one-hot columns.
    Categories,
    /// A few days in milliseconds beside coordinates, so that most edges between the days tie.
    Dates,
    /// Answers from 1 to 5.
    Ratings,
}

pub const SHAPES: [Shape; 12] = [
    Shape::Continuous,
    Shape::Integer,
    Shape::OneDecimal,
    Shape::Duplicates,
    Shape::Grid,
    Shape::MostlyZero,
    Shape::Offset,
    Shape::NearDuplicates,
    Shape::HeavyTails,
    Shape::Categories,
    Shape::Dates,
    Shape::Ratings,
];

impl Shape {
    pub fn rows(self, len: usize, columns: usize, rng: &mut StdRng) -> Matrix {
        let centres: Matrix =
            (0..5).map(|_| (0..columns).map(|_| rng.random_range(-9.0..9.0)).collect()).collect();
        let side = (2.0 * len as f64).powf(1.0 / columns as f64).ceil() as i32;
        let mut rows = Matrix::new();
        for _ in 0..len {
            let cluster = rng.random_range(0..centres.len());
            let value = |(column, &centre): (usize, &f64)| {
                let noise: f64 = rng.sample(StandardNormal);
                let x = centre + noise * (0.2 + 0.5 * cluster as f64);
                match self {
                    Self::Continuous | Self::Duplicates | Self::NearDuplicates => x,
                    Self::Integer => x.round(),
                    Self::OneDecimal => (x * 10.0).round() / 10.0,
                    Self::Grid => f64::from(rng.random_range(0..side)) * 0.1,
                    Self::MostlyZero => {
                        if noise > 0.8 {
                            (x * 2.0).round() / 3.0
                        } else {
                            0.0
                        }
                    }
                    Self::Offset => 1.7e9 + x * 10f64.powi(3 * (column % 3) as i32 - 3),
                    Self::Categories if column == 0 => noise,
                    Self::Categories => f64::from(column % centres.len() == cluster),
                    Self::Dates if column == 0 => {
                        1.7e12 + 864e5 * f64::from(rng.random_range(0..4))
                    }
                    Self::Dates => 0.3 * x,
                    Self::Ratings => f64::from(rng.random_range(1..6)),
                    Self::HeavyTails => noise / rng.random::<f64>().powi(4),
                }
            };
            let fresh = centres[cluster].iter().enumerate().map(value).collect();
            let earlier = rows.choose(rng).filter(|_| rng.random_bool(0.7)).cloned();
            let nudge = |value: f64| value * (1.0 + f64::from(rng.random_range(-3..3)) * 1e-15);
            rows.push(match (self, earlier) {
                (Self::Duplicates, Some(row)) => row,
                (Self::NearDuplicates, Some(row)) => row.into_iter().map(nudge).collect(),
                _ => fresh,
            });
        }
        rows
    }
}

/// Weights that are far lighter in one half of the space. Their sums are exact.
pub fn uneven_weights(rows: &Matrix, rng: &mut StdRng) -> Vec<f64> {
    let light = *[0.0, 0.5f64.powi(20), 0.5f64.powi(7)].choose(rng).unwrap();
    let (heavy, edge) = (*[1.0, 0.75].choose(rng).unwrap(), rows[0][rows[0].len() - 1]);
    let weight = |row: &Vec<f64>| if row[row.len() - 1] > edge { light } else { heavy };
    [2.0].into_iter().chain(rows[1..].iter().map(weight)).collect()
}

/// One input, with new rows of the same kind.
pub struct Case {
    pub name: String,
    pub rows: Matrix,
    pub new_rows: Matrix,
    pub metric: Metric,
    pub distances: Matrix,
    min_samples: usize,
    max_eps: f64,
    weights: Option<Vec<f64>>,
    seed: u64,
}

impl Case {
    pub fn new(seed: u64, len: usize) -> Self {
        let mut rng = StdRng::seed_from_u64(seed);
        let shape = *SHAPES.choose(&mut rng).unwrap();
        let columns = *[1, 2, 2, 2, 3, 3, 4, 7, 12, 40, 70].choose(&mut rng).unwrap();
        let mut rows = shape.rows(len + len / 2 + 1, columns, &mut rng);
        let metric = match rng.random_range(0..20) {
            0 => Metric::SquaredEuclidean,
            1 => Metric::Manhattan,
            2 => Metric::Chebyshev,
            3 if len * columns < 4000 => Metric::Minkowski { p: 3.0, weights: None },
            4 => Metric::StandardisedEuclidean {
                variances: (0..columns).map(|_| rng.random_range(0.1..9.0)).collect(),
            },
            5 => Metric::Hamming,
            6 | 7 if !matches!(shape, Shape::NearDuplicates | Shape::Dates) => Metric::Cosine,
            8 => Metric::Boolean(BooleanMetric::Jaccard),
            9 => Metric::Canberra,
            10 => Metric::BrayCurtis,
            11 | 12 => Metric::Periodic {
                p: *[1.0, 2.0, 2.0, f64::INFINITY].choose(&mut rng).unwrap(),
                weights: None,
                boxsize: (0..columns)
                    .map(|_| *[0.7, 8.0, 20.0, f64::INFINITY].choose(&mut rng).unwrap())
                    .collect(),
            },
            _ => Metric::Euclidean,
        };
        if metric == Metric::BrayCurtis {
            rows.iter_mut().flatten().for_each(|value| *value = value.abs());
        }
        let new_rows = rows.split_off(len);
        let distances = twin::among(&metric, &rows);
        // The twin always rounds, which the crate does not where that would erase the data.
        if (f64::MIN_POSITIVE..1e-9).contains(&distances[0].iter().copied().fold(0.0, f64::max)) {
            return Self::new(rng.random(), len);
        }
        let weights = match rng.random_range(0..8) {
            0 => Some([0.0, 1.0, 2.0, 7.0]),
            1 => Some([0.0, 0.25, 1.0, 1.5]),
            _ => None,
        }
        .map(|kinds| {
            (0..len)
                .map(|row| if row == 0 { 2.0 } else { *kinds.choose(&mut rng).unwrap() })
                .collect::<Vec<_>>()
        });
        let weights =
            weights.or_else(|| rng.random_bool(0.15).then(|| uneven_weights(&rows, &mut rng)));
        let total = weights.as_ref().map_or(len, |weights| weights.iter().sum::<f64>() as usize);
        let min_samples =
            total.min(*[1, 2, 2, 3, 4, 5, 5, 10, 10, 17, 60, 150].choose(&mut rng).unwrap());
        // A radius that some pair has exactly.
        let mut radii = distances.choose(&mut rng).unwrap().clone();
        radii.sort_by(f64::total_cmp);
        let radius = radii[rng.random_range(0..len.min(4 * min_samples))];
        let max_eps = if rng.random_bool(0.35) { radius } else { f64::INFINITY };
        let name = format!(
            "{shape:?} {len} x {columns}, {metric:?}, min_samples {min_samples}, max_eps {max_eps}, weights {}",
            weights.is_some()
        );
        Self {
            name,
            rows,
            new_rows,
            metric,
            distances,
            min_samples,
            max_eps,
            weights,
            seed: rng.random(),
        }
    }

    pub fn optics(&self) -> Optics<'_> {
        let sample_weight = self.weights.as_deref();
        Optics { max_eps: self.max_eps, sample_weight, ..Optics::new(self.min_samples) }
    }

    /// Each search, with and without stored neighbours, on threads and instructions that vary.
    pub fn routes(&self) -> Vec<(String, Optics<'_>)> {
        let mut rng = StdRng::seed_from_u64(self.seed);
        let searches = [SearchMethod::Auto, SearchMethod::Tree, SearchMethod::Scan];
        let routes = searches.into_iter().flat_map(|search| [(search, None), (search, Some(0))]);
        // The first route has a budget that may run out at any stage.
        let routes = routes.chain([(SearchMethod::Auto, Some(self.min_samples + 1))]).skip(2);
        // This one leaves no room for lists, so that all points are crowded.
        let routes = routes.chain([(SearchMethod::Tree, Some(self.min_samples - 1))]);
        let route = |(search, stored_neighbours)| {
            let threads = [1, 2, 7, 64].choose(&mut rng).copied();
            let levels = [Instructions::Scalar, Instructions::Avx2, Instructions::Widest];
            let instructions = *levels.choose(&mut rng).unwrap();
            let runtime = Runtime { threads, instructions, ..Runtime::default() };
            (
                format!(
                    "{}: {search:?} {stored_neighbours:?} {threads:?} {instructions:?}",
                    self.name
                ),
                Optics { search, stored_neighbours, runtime, ..self.optics() },
            )
        };
        routes.map(route).chain([(self.name.clone(), self.optics())]).collect()
    }
}

/// A matrix in every form that the crate takes.
pub struct Forms {
    matrix: Matrix,
    flat: Vec<f64>,
    offsets: Vec<usize>,
    indices: Vec<u32>,
    values: Vec<f64>,
}

impl Forms {
    /// The sparse form leaves out the entries that equal `blank`.
    pub fn new(matrix: &Matrix, blank: f64) -> Self {
        let (mut offsets, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
        for row in matrix {
            for (column, &value) in (0..).zip(row).filter(|&(_, &value)| value != blank) {
                indices.push(column);
                values.push(value);
            }
            offsets.push(values.len());
        }
        Self { matrix: matrix.clone(), flat: matrix.concat(), offsets, indices, values }
    }

    pub fn dense(&self) -> Dense<'_> {
        Dense::new(&self.flat, self.matrix[0].len()).unwrap()
    }

    pub fn sparse(&self) -> Sparse<'_> {
        Sparse::new(&self.offsets, &self.indices, &self.values, self.matrix[0].len()).unwrap()
    }

    pub fn as_features<'a>(&'a self, metric: &'a Metric) -> [Data<'a>; 2] {
        let dense = Data::Dense(self.dense(), metric);
        let is_dense_only = matches!(metric, Metric::Periodic { .. });
        [dense, if is_dense_only { dense } else { Data::Sparse(self.sparse(), metric) }]
    }

    pub fn as_distances(&self) -> [Data<'_>; 3] {
        [Data::Matrix(self.dense()), Data::Graph(self.sparse()), Data::Function(self)]
    }
}

impl DistanceFunction for Forms {
    fn rows(&self) -> usize {
        self.matrix.len()
    }

    fn is_symmetric(&self) -> bool {
        true
    }

    fn fill(&self, row: usize, others: Option<&[u32]>, distances: &mut [f64]) -> Result<()> {
        for (i, distance) in distances.iter_mut().enumerate() {
            *distance = self.matrix[row][others.map_or(i, |others| others[i] as usize)];
        }
        Ok(())
    }
}
