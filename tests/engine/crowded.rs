//! Neighbourhoods that light weights or ties make too long to list.

use optics_rs::{Data, Metric, Optics, Runtime, SearchMethod};
use rand::prelude::*;

use crate::cases::{Case, Forms, Shape};
use crate::twin::{self, Matrix};
use crate::{for_seeds, watch};

/// Weights of many sizes, so that nodes are put aside for several rounds. Their sums are exact.
#[test]
fn core_distances_by_weighing_equal_the_twin() {
    for_seeds(120, 100..700, |seed, len| {
        let (case, rng) = (Case::new(seed, len), &mut StdRng::seed_from_u64(seed));
        let (edge, light) = (case.rows[0][0], rng.random_range(0..20));
        let weight = |row: &Vec<f64>| {
            2f64.powi(rng.random_range(-6..4) - if row[0] > edge { light } else { 0 })
        };
        let weights: Vec<f64> =
            [4.0].into_iter().chain(case.rows[1..].iter().map(weight)).collect();
        let min_samples = rng.random_range(1..=weights.iter().sum::<f64>() as usize);
        let rows = Forms::new(&case.rows, 0.0);
        let weighted = |optics| Optics {
            min_samples,
            sample_weight: Some(&weights),
            search: SearchMethod::Tree,
            ..optics
        };
        let expected = twin::walk(&case.distances, &weighted(case.optics()));
        for (route, optics) in case.routes().into_iter().step_by(2) {
            let order = weighted(optics).fit(Data::Dense(rows.dense(), &case.metric)).unwrap();
            assert!(twin::without_copies(order) == expected, "{route}, {min_samples}");
        }
    });
}

/// Light rows reach for the mass of another date, so that rounding leaves them a few core distances.
fn plateaus(len: usize, rng: &mut StdRng) -> (Matrix, Vec<f64>) {
    let spread = *[1.0, 3.0, 10.0].choose(rng).unwrap();
    let mut rows = Shape::Dates.rows(len, 3, rng);
    for at in 0..len {
        rows[at][1..].iter_mut().for_each(|value| *value *= spread / 3.0);
        if rng.random_bool(0.1) {
            rows[at] = rows[rng.random_range(0..=at)].clone();
        }
    }
    let weight = |row: &Vec<f64>| if row[0] == rows[0][0] { 1.0 } else { 0.5f64.powi(12) };
    let weights = rows.iter().map(weight).collect();
    (rows, weights)
}

#[test]
fn plateaus_equal_the_twin() {
    for_seeds(30, 500..1500, |seed, len| {
        let rng = &mut StdRng::seed_from_u64(seed);
        let (rows, weights) = plateaus(len, rng);
        let metric = [Metric::Euclidean, Metric::Chebyshev].choose(rng).unwrap();
        let optics =
            Optics { sample_weight: Some(&weights), ..Optics::new(rng.random_range(1..30)) };
        let expected = twin::walk(&twin::among(metric, &rows), &optics);
        for threads in [1, 4] {
            let optics = Optics {
                runtime: Runtime { threads: Some(threads), ..Runtime::default() },
                ..optics
            };
            let order = optics.fit(Data::Dense(Forms::new(&rows, 0.0).dense(), metric)).unwrap();
            assert!(twin::without_copies(order) == expected, "{metric:?} {threads}");
        }
    });
}

/// A fit that gives up its graph searches for neighbours a second time.
#[test]
fn a_plateau_does_not_exceed_the_budget() {
    let (rows, weights) = plateaus(9000, &mut StdRng::seed_from_u64(0));
    let (rows, optics) =
        (Forms::new(&rows, 0.0), Optics { sample_weight: Some(&weights), ..Optics::new(5) });
    let data = Data::Dense(rows.dense(), &Metric::Chebyshev);
    let (order, stages) = watch(optics, data, &[]);
    assert_eq!(stages.iter().filter(|&&stage| stage == "neighbours").count(), 1, "{stages:?}");
    assert!(order.unwrap() == Optics { stored_neighbours: Some(0), ..optics }.fit(data).unwrap());
}

/// All distances are a few rounding errors, and too small to be rounded away, as the twin would.
#[test]
fn directions_that_differ_only_by_rounding_equal_the_scan() {
    for_seeds(20, 300..900, |seed, len| {
        let rng = &mut StdRng::seed_from_u64(seed);
        let (mut rows, step) = (Shape::Dates.rows(len, 5, rng), rng.random_range(10.0..300.0));
        rows.iter_mut().zip(0..).for_each(|(row, number)| row[3] = step * f64::from(number));
        let (rows, optics) = (Forms::new(&rows, 0.0), Optics::new(rng.random_range(2..90)));
        let fit = |search, stored_neighbours| {
            let optics = Optics { search, stored_neighbours, ..optics };
            optics.fit(Data::Dense(rows.dense(), &Metric::Cosine)).unwrap()
        };
        let expected = fit(SearchMethod::Scan, None);
        for stored in [None, Some(0), Some(optics.min_samples - 1)] {
            assert!(fit(SearchMethod::Tree, stored) == expected, "{stored:?}");
        }
    });
}

/// A scan lists every neighbour, so it loses where that is thousands, however badly a tree prunes.
/// What a tree costs depends on the width of the vectors, and these rows are chosen for AVX2.
#[test]
#[cfg(target_arch = "x86_64")]
fn light_weights_make_the_planner_choose_the_tree() {
    if !is_x86_feature_detected!("avx2") {
        return;
    }
    let runtime = Runtime { instructions: optics_rs::Instructions::Avx2, ..Runtime::default() };
    let rng = &mut StdRng::seed_from_u64(0);
    let rows: Matrix = (0..20_000).map(|_| (0..16).map(|_| rng.random()).collect()).collect();
    let weights: Vec<f64> = rows.iter().map(|row| if row[0] < 0.01 { 1.0 } else { 1e-4 }).collect();
    let rows = Forms::new(&rows, 0.0);
    for (sample_weight, expected) in [(None, "coding"), (Some(&weights[..]), "neighbours")] {
        let optics = Optics { sample_weight, runtime, ..Optics::new(30) };
        let (_, stages) = watch(optics, rows.dense().into(), &["coding", "neighbours"]);
        assert_eq!(stages.last(), Some(&expected));
    }
}
