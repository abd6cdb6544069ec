//! Every filter must give `low <= exact <= high`, with every instruction set. An approximate fit must
//! be the exact fit of the pairs that it looks at.

use rand::prelude::*;
use rand_distr::StandardNormal;

use super::job::{Found, Job};
use super::*;
use crate::metric::kernel::Kernel;
use crate::metric::prepare::Geometry;
use crate::metric::scale::round;
use crate::{ClusterOrder, Data, Dense, Instructions, Metric, Optics, Runtime, SearchMethod};

/// Makes a value from its row, its column and a standard normal number.
type Kind = fn(usize, usize, f64) -> f64;

const KINDS: [(&str, Kind); 11] = [
    ("plain", |_, _, noise| noise),
    ("one huge column", |_, column, noise| if column == 1 { 1e9 * noise } else { noise }),
    ("a large offset", |_, _, noise| 1e12 + noise),
    ("denormals", |row, _, noise| if row % 3 == 0 { noise } else { 1e-320 * noise }),
    ("single-precision denormals", |_, _, noise| 1e-41 * noise),
    ("near-copies", |row, column, noise| ((row % 5 * column) as f64).cos() + 1e-13 * noise),
    ("a core among far rows", |row, _, noise| if row % 50 == 0 { 1e8 * noise } else { noise }),
    ("zero rows", |row, _, noise| if row % 7 == 0 { 0.0 } else { noise.round() }),
    ("far groups", |row, column, noise| noise + 50.0 * ((row % 4).pow(2) * (column % 3)) as f64),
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
            if let Some(squares) = scan.squares().filter(|_| !is_own) {
                let (row, mut sum) = (scanner.rows_of(&[hit.point]), [0.0]);
                scanner.points.with_origin(batch.origin(hit.row as usize, scanner), |from| {
                    scanner.points.estimate(from, &squares.factors, &row, &mut sum)
                })?;
                let [low, high] = squares.keys_around(sum[0]);
                assert!(low <= key[0] && key[0] <= high, "{name}: {key:?} is not in {low}..{high}");
            }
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
        let tiling = Tiling::by_position(points, (0..rows.rows() as u32).collect(), None, workers)?;
        let scan = &Scan::new(formula, points, tiling, width, workers)?;
        let scanner = Scanner { scan, points, formula, arch: workers.arch };
        let gaps = gaps::Gaps::new(&scanner, workers)?;
        let count = scan.tiling.count();
        for pair in (0..count).flat_map(|a| (a + 1..count).map(move |b| [a, b])) {
            let others: Vec<u32> = scan.tiling.points(pair[1]).collect();
            let (mut keys, floor) = (vec![0.0; others.len()], scan.key_below(gaps.floor(pair)));
            for point in scan.tiling.points(pair[0]).filter(|_| floor > 0.0) {
                scanner.keys(point, &others, &mut keys)?;
                assert!(keys.iter().all(|&key| floor <= key), "{name}: a key is below {floor}");
            }
        }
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
    // Without AVX-512, some of these are one and the same.
    let mut levels = vec![Instructions::Scalar, Instructions::Avx2, Instructions::Widest];
    levels.dedup_by_key(|level| std::mem::discriminant(&level.detect()));
    for (kind, value) in KINDS {
        for (len, columns) in [(900, 3), (1300, 37), (400, 384), (14, 20_000)] {
            let value = |at| value(at / columns, at % columns, rng.sample(StandardNormal));
            let values: Vec<f64> = (0..len * columns).map(value).collect();
            let rows = Dense::new(&values, columns).unwrap();
            for &instructions in &levels {
                for metric in [Metric::Euclidean, Metric::Cosine, Metric::Manhattan] {
                    let name = format!("{kind}, {columns} columns, {metric:?}, {instructions:?}");
                    let runtime = Runtime { instructions, ..Runtime::default() };
                    runtime.run(0, |workers| check_filters(rows, &metric, &name, workers)).unwrap();
                }
            }
        }
    }
}

/// The distances between the rows, where those that the probes leave out are infinite.
fn probed_distances(rows: Dense, points: &[u32], scan: &Scan, optics: &Optics) -> Vec<f64> {
    let (probes, len) = (scan.probes.as_ref().expect("the fit is approximate"), rows.rows());
    let homes: Vec<u16> =
        points.iter().map(|&point| probes.home(scan.tiling.tile_of(point as usize))).collect();
    let has_scout = |a: usize, b: usize| homes[a] == SCOUT || homes[b] == SCOUT;
    let reaches = |a: usize, b: usize| has_scout(a, b) || probes.reaches(points[a], homes[b]);
    let pairs = || (0..len).flat_map(|a| (0..len).map(move |b| (a, b)));
    let distance = |(a, b)| match reaches(a, b) || reaches(b, a) {
        true => Kernel::Squares.between(rows.row(a), rows.row(b)).sqrt(),
        false => f64::INFINITY,
    };
    let mut distances: Vec<f64> = pairs().map(distance).collect();
    let exact = Optics { recall: 1.0, max_eps: f64::INFINITY, ..*optics };
    let cores =
        exact.fit(Data::Matrix(Dense::new(&distances, len).unwrap())).unwrap().core_distances;
    for (distance, (a, b)) in distances.iter_mut().zip(pairs()) {
        if round(*distance) > cores[a].max(cores[b]) && !(reaches(a, b) && reaches(b, a)) {
            *distance = f64::INFINITY;
        }
    }
    distances
}

/// The sum over the rows of the share of their true neighbours at finite `distances`, and the rows.
fn true_neighbours_found(rows: Dense, distances: &[f64], optics: &Optics) -> (f64, f64) {
    let exact = Optics { recall: 1.0, max_eps: f64::INFINITY, ..*optics }.fit(rows).unwrap();
    let share = |(row, distances): (usize, &[f64])| {
        let distance =
            |other| round(Kernel::Squares.between(rows.row(row), rows.row(other)).sqrt());
        let is_near =
            |&other: &usize| (1e-300..=exact.core_distances[row]).contains(&distance(other));
        let near: Vec<usize> = (0..rows.rows()).filter(is_near).collect();
        let found = near.iter().filter(|&&other| distances[other].is_finite()).count();
        (!near.is_empty()).then(|| found as f64 / near.len() as f64)
    };
    let shares: Vec<f64> = distances.chunks(rows.rows()).enumerate().filter_map(share).collect();
    (shares.iter().sum(), shares.len() as f64)
}

#[test]
fn an_approximate_fit_is_the_exact_fit_of_its_pairs() {
    let (mut rng, len, columns) = (StdRng::seed_from_u64(0), 3200, 18);
    let weights: Vec<f64> = (0..len).map(|row| [1.0, 0.0, 2.5, 1.0][row % 4]).collect();
    // Each case is the rounding of the values, the gap between the groups, and the parameters.
    for (step, gap, min_samples, max_eps, sample_weight) in [
        (1e-9, 0.5, 6, f64::INFINITY, None),
        (0.5, 0.0, 2, f64::INFINITY, None),
        (0.5, 1000.0, 9, f64::INFINITY, Some(&weights[..])),
        (1e-9, 0.0, 5, 1.7, None),
    ] {
        let value = |at: usize| {
            let noise: f64 = rng.sample(StandardNormal);
            let centre = gap * ((at / columns % 7 * (at % columns)) as f64).cos();
            ((centre + 3.0 * noise / (1 + at % columns) as f64) / step).round() * step
        };
        let mut values: Vec<f64> = (0..len * columns).map(value).collect();
        values.copy_within(..100 * columns, 100 * columns);
        let rows = Dense::new(&values, columns).unwrap();
        let (search, recall) = (SearchMethod::Scan, 0.8);
        let optics = Optics { max_eps, sample_weight, recall, search, ..Optics::new(min_samples) };
        let (order, space) = optics
            .keeping_space(rows.into(), true, &mut |space, workers| {
                optics.order(space, min_samples, workers)
            })
            .unwrap();
        assert!((0.8..1.0).contains(&order.recall));
        let distances =
            probed_distances(rows, &space.groups.points, space.scan().unwrap(), &optics);
        let twin = optics.fit(Data::Matrix(Dense::new(&distances, len).unwrap())).unwrap();
        let (found, all) = true_neighbours_found(rows, &distances, &optics);
        assert!(
            (found / all - order.recall).abs() < 0.02,
            "{found} of {all}, not {}",
            order.recall
        );
        let first_copies = order.first_copies.clone();
        assert!(
            order == ClusterOrder { recall: order.recall, first_copies, ..twin },
            "{step} {gap}"
        );
        for (threads, instructions) in [(1, Instructions::Scalar), (5, Instructions::Avx2)] {
            let runtime = Runtime { threads: Some(threads), instructions, ..Runtime::default() };
            assert!(order == Optics { runtime, ..optics }.fit(rows).unwrap(), "{step} {gap}");
        }
    }
}
