//! Every route through the engine against the naive twin, on seeded inputs.
//!
//! `OPTICS_RS_EFFORT=50 cargo test --test engine` tries fifty times as many.

mod cases;
mod clumps;
mod crowded;
mod fast;
mod parts;
mod twin;

use std::ops::Range;
use std::sync::Mutex;

use cases::{Case, Forms};
use optics_rs::{
    ClusterOrder, Data, Dense, Error, Metric, Optics, OutlierFactor, Predictor, Progress, Result,
    Runtime,
};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// Runs `check` on this many cases, with numbers of rows in `sizes`.
fn for_cases(cases: u32, sizes: Range<usize>, check: impl Fn(&Case)) {
    for_seeds(cases, sizes, |seed, len| check(&Case::new(seed, len)));
}

fn for_seeds(cases: u32, sizes: Range<usize>, check: impl Fn(u64, usize)) {
    let effort = std::env::var("OPTICS_RS_EFFORT").map_or(1f64, |effort| effort.parse().unwrap());
    let config = Config {
        cases: (f64::from(cases) * effort).ceil() as u32,
        rng_seed: RngSeed::Fixed(effort as u64),
        failure_persistence: None,
        max_shrink_iters: 20,
        ..Config::default()
    };
    let run = |(seed, len)| {
        check(seed, len);
        Ok(())
    };
    TestRunner::new(config).run(&(any::<u64>().no_shrink(), sizes), run).unwrap();
}

/// The result of a fit, and the stages that it has begun. It is stopped at any of the `last` ones.
fn watch(optics: Optics, data: Data, last: &[&str]) -> (Result<ClusterOrder>, Vec<&'static str>) {
    let stages = Mutex::new(Vec::new());
    let monitor = |progress: Progress| {
        stages.lock().unwrap().push(progress.stage);
        !last.contains(&progress.stage)
    };
    let mut optics: Optics = optics;
    optics.runtime.monitor = Some(&monitor);
    let order = optics.fit(data);
    let mut stages = stages.into_inner().unwrap();
    stages.dedup();
    (order, stages)
}

fn check_routes(case: &Case) {
    let (expected, rows) =
        (twin::walk(&case.distances, &case.optics()), Forms::new(&case.rows, 0.0));
    for (route, optics) in case.routes() {
        let order =
            twin::without_copies(optics.fit(Data::Dense(rows.dense(), &case.metric)).unwrap());
        assert!(order.core_distances == expected.core_distances, "core distances of {route}");
        assert!(order.ordering == expected.ordering, "ordering of {route}");
        assert!(order == expected, "{route}");
    }
}

#[test]
fn tiny_fits_equal_the_twin() {
    for_cases(1500, 1..40, check_routes);
}

#[test]
fn small_fits_equal_the_twin() {
    for_cases(400, 40..400, check_routes);
}

/// These have several runs of lists, several tiles and several threads.
#[test]
fn large_fits_equal_the_twin() {
    for_cases(16, 1100..2600, check_routes);
}

#[test]
fn sparse_features_and_given_distances_equal_the_twin() {
    for_cases(300, 1..200, |case| {
        let (rows, distances) =
            (Forms::new(&case.rows, 0.0), Forms::new(&case.distances, f64::INFINITY));
        let expected = twin::walk(&case.distances, &case.optics());
        let forms = rows.as_features(&case.metric).into_iter().chain(distances.as_distances());
        for (form, data) in forms.enumerate() {
            assert!(
                twin::without_copies(case.optics().fit(data).unwrap()) == expected,
                "form {form} of {}",
                case.name
            );
        }
    });
}

#[test]
fn every_form_finds_the_first_copy_of_each_row() {
    for_cases(200, 1..200, |case| {
        let is_tiny = |&distance: &f64| distance > 0.0 && distance < 1e-2;
        if case.metric != Metric::Euclidean || case.distances.iter().flatten().any(is_tiny) {
            return;
        }
        let (rows, distances) =
            (Forms::new(&case.rows, 0.0), Forms::new(&case.distances, f64::INFINITY));
        let first = |row| case.rows.iter().position(|other| other == row).unwrap() as u32;
        let mut expected: Vec<u32> = case.rows.iter().map(first).collect();
        if expected.iter().copied().eq(0..expected.len() as u32) {
            expected.clear();
        }
        for data in rows.as_features(&case.metric).into_iter().chain(distances.as_distances()) {
            assert!(case.optics().fit(data).unwrap().first_copies == expected, "{}", case.name);
        }
    });
}

#[test]
fn quotient_metrics_refuse_values_that_break_their_formulas() {
    for (metric, value, cause) in [
        (Metric::BrayCurtis, -1.0, "not negative"),
        (Metric::BrayCurtis, f64::MAX, "too large"),
        (Metric::Canberra, f64::MAX, "too large"),
    ] {
        let rows = Forms::new(&vec![vec![1.0, value], vec![2.0, value]], 0.0);
        for data in rows.as_features(&metric) {
            let result = Optics::new(2).fit(data);
            assert!(matches!(result, Err(Error::Invalid(message)) if message.contains(cause)));
        }
    }
}

#[test]
fn a_sweep_equals_its_fits() {
    for_cases(120, 2..500, |case| {
        let (most, rows) = (case.optics().min_samples, Forms::new(&case.rows, 0.0));
        let values =
            [most.div_ceil(2), most, 1, (most * 2).div_ceil(3), most.div_ceil(2), most.div_ceil(5)];
        let twin =
            |min_samples| twin::walk(&case.distances, &Optics { min_samples, ..case.optics() });
        let expected = values.map(twin);
        for (route, optics) in case.routes() {
            let orders = optics.sweep(Data::Dense(rows.dense(), &case.metric), &values).unwrap();
            assert!(orders.into_iter().map(twin::without_copies).eq(expected.clone()), "{route}");
        }
    });
}

#[test]
fn predictions_equal_the_twin() {
    let check = |case: &Case| {
        let (optics, metric) = (case.optics(), &case.metric);
        let core_distances = &twin::walk(&case.distances, &optics).core_distances;
        let distances = twin::between(metric, &case.new_rows, &case.rows);
        let expected = twin::predict(&distances, core_distances, optics.max_eps);
        let (fitted, new) = (Forms::new(&case.rows, 0.0), Forms::new(&case.new_rows, 0.0));
        let distances = Forms::new(&distances, f64::INFINITY);
        let features = fitted.as_features(metric).into_iter().zip(new.as_features(metric));
        let forms = features.chain(distances.as_distances().map(|data| (data, data)));
        for ((fitted, new), (route, optics)) in forms.zip(case.routes()) {
            let predictor =
                Predictor::new(fitted, core_distances, optics.max_eps, Runtime::default()).unwrap();
            let found = predictor.predict(new, optics.runtime).unwrap();
            assert!((found.sources, found.reachability) == expected, "{route}");
            let is_raw =
                !matches!(metric, Metric::Cosine | Metric::Boolean(_) | Metric::Periodic { .. });
            if is_raw && matches!(new, Data::Dense(..) | Data::Sparse(..)) {
                let equal = |new| case.rows.iter().position(|row| row == new);
                assert!(
                    case.new_rows
                        .iter()
                        .map(equal)
                        .eq(found.equal_rows.iter().map(|row| row.get())),
                    "{route}"
                );
            }
            // A few rows are searched one by one.
            if let Data::Dense(..) = new {
                for (row, values) in case.new_rows.iter().enumerate() {
                    let alone = Data::Dense(Dense::new(values, values.len()).unwrap(), metric);
                    let found = predictor.predict(alone, optics.runtime).unwrap();
                    assert_eq!(found.sources, expected.0[row..=row], "row {row} of {route}");
                }
            }
        }
    };
    for_cases(400, 1..150, check);
    for_cases(40, 600..1200, check);
}

/// Each search meets a row's neighbours in an order of its own, which a sum must not show.
#[test]
fn outlier_factors_are_the_same_bits_on_every_route() {
    for_cases(60, 20..900, |case| {
        let rows = Forms::new(&case.rows, 0.0);
        let factors = |optics: Optics| {
            let optics = Optics { min_samples: optics.min_samples.max(2), ..optics };
            optics.outlier_factors(Data::Dense(rows.dense(), &case.metric), OutlierFactor::Lof)
        };
        let expected = factors(case.optics()).unwrap();
        for (route, optics) in case.routes() {
            assert!(factors(optics).unwrap() == expected, "{route}");
        }
    });
}

#[test]
fn outlier_factors_equal_the_twin() {
    for_cases(150, 2..200, |case| {
        if case.optics().min_samples < 2 {
            return;
        }
        let (rows, distances) =
            (Forms::new(&case.rows, 0.0), Forms::new(&case.distances, f64::INFINITY));
        let [dense, sparse] = rows.as_features(&case.metric);
        let has_near_piles = case.distances.iter().flatten().any(|&at| at > 0.0 && at < 1e-12);
        for factor in [OutlierFactor::OpticsOf, OutlierFactor::Lof] {
            let expected = twin::outlier_factors(&case.distances, &case.optics(), factor);
            let routes = case.routes().into_iter().map(|(route, optics)| (route, optics, dense));
            let others = [sparse].into_iter().chain(distances.as_distances());
            let others = others.map(|data| (case.name.clone(), case.optics(), data));
            for (route, optics, data) in routes.chain(others) {
                for (found, expected) in
                    optics.outlier_factors(data, factor).unwrap().iter().zip(&expected)
                {
                    let is_close = found == expected || (found / expected - 1.0).abs() < 1e-12;
                    // Rows that differ in their last digits can be piles too.
                    let is_close =
                        found.is_finite() && (is_close || expected.is_infinite() || has_near_piles);
                    assert!(is_close, "{factor:?} is {found}, not {expected}, for {route}");
                }
            }
        }
    });
}
