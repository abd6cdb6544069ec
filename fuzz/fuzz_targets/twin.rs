//! Bytes become rows, a metric, parameters and a route. The result must be the naive twin's.

#![no_main]

#[allow(dead_code)]
#[path = "../../tests/engine/twin.rs"]
mod twin;

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use libfuzzer_sys::fuzz_target;
use optics_rs::{
    BooleanMetric, Data, Dense, Instructions, Metric, Optics, Predictor, Runtime, SearchMethod,
    Sparse,
};
use twin::Matrix;

/// Enough for a tree of several levels. The twin is quadratic.
const MOST_ROWS: usize = 160;

/// Each makes a value of a byte: ties, inexact ties, cancellation, last digits, and all scales.
const SPELLINGS: [fn(i8) -> f64; 7] = [
    |byte| f64::from(byte),
    |byte| f64::from(byte % 3),
    |byte| f64::from(byte) * 0.1,
    |byte| f64::from(byte.max(64) - 64) / 3.0,
    |byte| 1.7e9 + f64::from(byte) * 1e-3,
    |byte| f64::from(byte >> 4) * (1.0 + f64::from(byte & 15) * f64::EPSILON),
    |byte| f64::from(byte % 4) * 10f64.powi(i32::from(byte / 8)),
];

fn metric(bytes: &mut Unstructured, columns: usize) -> Result<Metric> {
    let variances = (0..columns).map(|column| 0.3 + column as f64).collect();
    let metrics = [
        Metric::Euclidean,
        Metric::SquaredEuclidean,
        Metric::Manhattan,
        Metric::Chebyshev,
        Metric::Minkowski { p: 3.0, weights: None },
        Metric::StandardisedEuclidean { variances },
        Metric::Canberra,
        Metric::Hamming,
        Metric::Cosine,
        Metric::Boolean(BooleanMetric::Jaccard),
    ];
    bytes.choose(&metrics).cloned()
}

/// The offsets, columns and values of the entries that are not `blank`.
fn compress(matrix: &Matrix, blank: f64) -> (Vec<usize>, Vec<u32>, Vec<f64>) {
    let (mut offsets, mut entries) = (vec![0], (Vec::new(), Vec::new()));
    for row in matrix {
        entries.extend((0..).zip(row.iter().copied()).filter(|&(_, value)| value != blank));
        offsets.push(entries.0.len());
    }
    (offsets, entries.0, entries.1)
}

fn check(mut bytes: Unstructured) -> Result<()> {
    let columns = *bytes.choose(&[1, 2, 3, 4, 7, 12, 40])?;
    let (metric, spell) = (metric(&mut bytes, columns)?, *bytes.choose(&SPELLINGS)?);
    let search = *bytes.choose(&[SearchMethod::Auto, SearchMethod::Tree, SearchMethod::Scan])?;
    let stored_neighbours = *bytes.choose(&[None, Some(0), Some(3), Some(12)])?;
    let levels = [Instructions::Scalar, Instructions::Avx2, Instructions::Widest];
    let runtime = Runtime { instructions: *bytes.choose(&levels)?, ..Runtime::default() };
    let [form, min_samples, radius, weighting] = bytes.arbitrary::<[u8; 4]>()?.map(usize::from);
    let mut rows: Matrix = (bytes.take_rest().chunks_exact(columns).take(MOST_ROWS))
        .map(|row| row.iter().map(|&byte| spell(byte as i8)).collect())
        .collect();
    if rows.len() < 2 {
        return Ok(());
    }
    let new_rows = rows.split_off(rows.len() - rows.len().div_ceil(8));

    let distances = twin::among(&metric, &rows);
    // The twin always rounds, which the crate does not where that would erase the data.
    if (f64::MIN_POSITIVE..1e-9).contains(&distances[0].iter().copied().fold(0.0, f64::max)) {
        return Ok(());
    }
    let weight = |row: usize| [2.0, 0.0, 0.25, 1.0, 7.0][row * weighting % 5];
    let weights = (weighting >= 128).then(|| (0..rows.len()).map(weight).collect::<Vec<_>>());
    let total = weights.as_ref().map_or(rows.len(), |all| all.iter().sum::<f64>() as usize);
    let optics = Optics {
        min_samples: 1 + min_samples % total,
        // A radius that some pair has exactly.
        max_eps: distances[0].get(radius).copied().unwrap_or(f64::INFINITY),
        sample_weight: weights.as_deref(),
        search,
        stored_neighbours,
        runtime,
        ..Optics::new(1)
    };
    let expected = twin::walk(&distances, &optics);

    let is_given = form & 2 != 0;
    let (matrix, blank) = if is_given { (&distances, f64::INFINITY) } else { (&rows, 0.0) };
    let (flat, (offsets, indices, values)) = (matrix.concat(), compress(matrix, blank));
    let dense = Dense::new(&flat, matrix[0].len()).unwrap();
    let sparse = Sparse::new(&offsets, &indices, &values, matrix[0].len()).unwrap();
    let data = match form % 4 {
        0 => Data::Dense(dense, &metric),
        1 => Data::Sparse(sparse, &metric),
        2 => Data::Matrix(dense),
        _ => Data::Graph(sparse),
    };
    let case = || format!("{metric:?}, {search:?}, form {}, rows {rows:?}", form % 4);
    assert_eq!(twin::without_copies(optics.fit(data).unwrap()), expected, "{}", case());

    if let Data::Dense(..) = data {
        let (cores, new) = (&expected.core_distances, new_rows.concat());
        let predictor = Predictor::new(data, cores, optics.max_eps, runtime).unwrap();
        let new = Data::Dense(Dense::new(&new, columns).unwrap(), &metric);
        let offers =
            twin::predict(&twin::between(&metric, &new_rows, &rows), cores, optics.max_eps);
        let found = predictor.predict(new, runtime).unwrap();
        assert_eq!((found.sources, found.reachability), offers, "{new_rows:?}, {}", case());
    }
    Ok(())
}

fuzz_target!(|bytes: &[u8]| {
    // Too few bytes are no case.
    let _ = check(Unstructured::new(bytes));
});
