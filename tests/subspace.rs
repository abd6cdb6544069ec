//! HiSC, DiSH and HiCO give one result on any machine, and stop when they are told to.
//!
//! That the result is the right one is shown against naive twins in `test_subspace.py`.

use optics_rs::{
    Dense, Dish, DishStrategy, Error, FlatPredictor, FlatSearch, Hico, Hisc, Instructions,
    Orientation, Runtime,
};
use rand::prelude::*;

/// Lines, planes and noise, on a grid of `steps` so that rows tie and repeat.
fn flats(rows: usize, columns: usize, steps: f64) -> Vec<f64> {
    let mut rng = StdRng::seed_from_u64(rows as u64);
    let mut values = Vec::new();
    for _ in 0..rows {
        let free = [1, 2, 2, columns][rng.random_range(0..4)];
        let shift = rng.random_range(0..2);
        values.extend((0..columns).map(|column| {
            let width = if (column + shift) % columns < free { 1.0 } else { 0.004 };
            ((0.5 + width * rng.random_range(-0.5..0.5f64)) * steps).round() / steps
        }));
    }
    values
}

#[test]
fn results_depend_on_neither_threads_nor_instructions() {
    let cases = [(1, 1, 9.0), (70, 3, 5.0), (500, 4, 20.0), (400, 12, 1e9), (4500, 4, 1e3)];
    for (rows, columns, steps) in cases {
        let values = flats(rows, columns, steps);
        let points = Dense::new(&values, columns).unwrap();
        let count = rows.min(15);
        let fit = |threads, instructions| {
            let runtime = Runtime { threads: Some(threads), instructions, ..Runtime::default() };
            let dish = Dish { runtime, ..Dish::new(0.002, count) };
            let search = |orientation| {
                let search =
                    FlatSearch { runtime, min_cluster_size: count, ..FlatSearch::new(orientation) };
                let fit = search.fit(points).unwrap();
                let predictor = FlatPredictor::new(points, &fit.hierarchy, runtime).unwrap();
                assert_eq!(predictor.predict(points, runtime).unwrap(), fit.hierarchy.labels);
                (fit, predictor)
            };
            (
                [Orientation::AxisParallel, Orientation::Any].map(search),
                Hisc { runtime, ..Hisc::new(count) }.fit(points).unwrap(),
                dish.fit(points).unwrap(),
                Dish { strategy: DishStrategy::Exhaustive, ..dish }.fit(points).unwrap(),
                Hico { runtime, min_samples: count, ..Hico::new(count) }.fit(points).unwrap(),
            )
        };
        let plain = fit(1, Instructions::Scalar);
        assert!(plain == fit(2, Instructions::Avx2), "{rows} x {columns}");
        assert!(plain == fit(3, Instructions::Widest), "{rows} x {columns}");
    }
}

#[test]
fn the_monitor_stops_a_fit() {
    let values = flats(100_000, 6, 1e9);
    let points = Dense::new(&values, 6).unwrap();
    let runtime = Runtime { monitor: Some(&|_| false), ..Runtime::default() };
    let stopped = Some(Error::Interrupted);
    let search = FlatSearch { runtime, ..FlatSearch::new(Orientation::Any) };
    assert_eq!(search.fit(points).err(), stopped);
    assert_eq!(Hisc { runtime, ..Hisc::new(20) }.fit(points).err(), stopped);
    assert_eq!(Dish { runtime, ..Dish::new(0.01, 20) }.fit(points).err(), stopped);
    assert_eq!(Hico { runtime, ..Hico::new(20) }.fit(points).err(), stopped);
}

#[test]
fn bad_input_is_named() {
    let values = flats(30, 3, 1e9);
    let points = Dense::new(&values, 3).unwrap();
    let (search, runtime) = (FlatSearch::new(Orientation::Any), Runtime::default());
    let hierarchy = Dish::new(0.01, 5).fit(points).unwrap().hierarchy;
    let predictor = FlatPredictor::new(points, &hierarchy, runtime).unwrap();
    let narrower = Dense::new(&values[..60], 2).unwrap();
    let errors = [
        ("min_cluster_size", FlatSearch { min_cluster_size: 31, ..search }.fit(points).err()),
        (
            "a label for each row",
            FlatPredictor::new(Dense::new(&values, 2).unwrap(), &hierarchy, runtime).err(),
        ),
        ("in 2 columns", FlatPredictor::new(narrower, &hierarchy, runtime).err()),
        ("2 columns", predictor.predict(narrower, runtime).err()),
        ("row 0", predictor.predict(Dense::new(&[f64::NAN; 3], 3).unwrap(), runtime).err()),
        ("n_neighbors", Hisc::new(0).fit(points).err()),
        ("alpha", Hisc { alpha: Some(f64::NAN), ..Hisc::new(5) }.fit(points).err()),
        ("parallel_tol", Hisc { parallel_tol: Some(-1.0), ..Hisc::new(5) }.fit(points).err()),
        ("min_cluster_size", Hisc { min_cluster_size: 0, ..Hisc::new(5) }.fit(points).err()),
        ("eps", Dish::new(f64::NAN, 5).fit(points).err()),
        ("min_samples", Dish::new(0.1, 31).fit(points).err()),
        ("row 1", Dish::new(0.1, 1).fit(Dense::new(&[0.0, f64::NAN], 1).unwrap()).err()),
        ("min_samples", Hico { min_samples: 0, ..Hico::new(5) }.fit(points).err()),
        ("alpha", Hico { alpha: 1.0, ..Hico::new(5) }.fit(points).err()),
        ("delta", Hico { delta: 0.0, ..Hico::new(5) }.fit(points).err()),
    ];
    for (name, error) in errors {
        assert!(matches!(&error, Some(Error::Invalid(text)) if text.contains(name)), "{error:?}");
    }
}
