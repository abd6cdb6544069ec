//! Every filter must give `low <= exact <= high`, with every instruction set.

use rand::prelude::*;
use rand_distr::StandardNormal;

use super::job::{Found, Job};
use super::*;
use crate::metric::prepare::Geometry;
use crate::{Dense, Instructions, Metric, Runtime};

/// Makes a value from its row, its column and a standard normal number.
type Kind = fn(usize, usize, f64) -> f64;

const KINDS: [(&str, Kind); 10] = [
    ("plain", |_, _, noise| noise),
    ("one huge column", |_, column, noise| if column == 1 { 1e9 * noise } else { noise }),
    ("a large offset", |_, _, noise| 1e12 + noise),
    ("denormals", |row, _, noise| if row % 3 == 0 { noise } else { 1e-320 * noise }),
    ("single-precision denormals", |_, _, noise| 1e-41 * noise),
    ("near-copies", |row, column, noise| ((row % 5 * column) as f64).cos() + 1e-13 * noise),
    ("a core among far rows", |row, _, noise| if row % 50 == 0 { 1e8 * noise } else { noise }),
    ("zero rows", |row, _, noise| if row % 7 == 0 { 0.0 } else { noise.round() }),
    ("signs", |_, _, noise| noise.signum()),
    ("huge values", |_, _, noise| 1e120 * noise),
];

/// Runs the jobs of a batch with no limit, and compares each pair's bounds with its exact key.
fn check_bounds(scanner: &Scanner, batch: &mut Batch, name: &str) -> Result<()> {
    let (scan, mut found) = (scanner.scan, Found::default());
    let rows: Vec<u32> = (0..batch.len() as u32).collect();
    let row_limits = &vec![f32::MAX; rows.len()];
    for tile in 0..scan.tiling.count() {
        let job = Job { rows: &rows, row_limits, tile, column_limits: &[], between: None };
        job.run(scanner, batch, &mut found)?;
        assert_eq!(found.hits.len(), rows.len() * scan.tiling.span(tile).len(), "{name}");
        for hit in &found.hits {
            let mut key = [0.0];
            scanner.keys_from(batch.origin(hit.row as usize, scanner), &[hit.point], &mut key)?;
            let bounds = scan.key_below(hit.low)..=scan.key_above(hit.high);
            let is_own = batch.point(hit.row as usize) == Some(hit.point);
            assert!(is_own || bounds.contains(&key[0]), "{name}: {key:?} is not in {bounds:?}");
            assert!(found.row_floors[hit.row as usize] <= hit.low, "{name}");
        }
    }
    Ok(())
}

fn check_filters(rows: Dense, metric: &Metric, name: &str, workers: &Workers) -> Result<()> {
    let (geometry, form) = Geometry::dense(metric, rows.into(), workers)?;
    // New rows may lie far outside the fitted ones.
    let far: Vec<f64> = (0..7)
        .flat_map(|row| rows.row(row).iter().map(move |value| value * 30f64.powi(row as i32 - 2)))
        .collect();
    let far = Dense::new(&far, rows.columns())?;
    let far_form = geometry.dense_queries(metric, far.into(), workers)?;
    let (points, formula) = (form.of(rows.into()), &Formula::Numbers(geometry));
    for width in [Width::Byte, Width::TwoBytes] {
        let tiling = Tiling::by_position(points, (0..rows.rows() as u32).collect(), workers)?;
        let scan = &Scan::new(formula, points, tiling, width, workers)?;
        let scanner = Scanner { scan, points, formula, arch: workers.arch };
        let (name, mut batch) = (format!("{name}, {width:?}"), Batch::default());
        batch.set_points((0..rows.rows() as u32).step_by(rows.rows() / 13));
        check_bounds(&scanner, &mut batch, &name)?;
        batch.set_rows(far_form.of(far.into()), &[0, 1, 2, 3, 4, 5, 6])?;
        check_bounds(&scanner, &mut batch, &name)?;
    }
    Ok(())
}

#[test]
fn the_bounds_hold_the_exact_key() {
    let mut rng = StdRng::seed_from_u64(0);
    for (kind, value) in KINDS {
        for (len, columns) in [(900, 3), (500, 37), (400, 384), (14, 20_000)] {
            let value = |at| value(at / columns, at % columns, rng.sample(StandardNormal));
            let values: Vec<f64> = (0..len * columns).map(value).collect();
            let rows = Dense::new(&values, columns).unwrap();
            for instructions in [Instructions::Scalar, Instructions::Avx2, Instructions::Widest] {
                for metric in [Metric::Euclidean, Metric::Cosine, Metric::Manhattan] {
                    let name = format!("{kind}, {columns} columns, {metric:?}, {instructions:?}");
                    let runtime = Runtime { instructions, ..Runtime::default() };
                    runtime.run(0, |workers| check_filters(rows, &metric, &name, workers)).unwrap();
                }
            }
        }
    }
}
