//! The walk on many threads, and the searches for crowded points, at sizes where they come into play.

use optics_rs::{Data, Dense, Metric, Optics, Runtime, SearchMethod};
use rand::prelude::*;

use crate::cases::{Forms, SHAPES, Shape, uneven_weights};
use crate::{for_seeds, twin};

fn on_threads(threads: usize, optics: Optics) -> Optics {
    Optics { runtime: Runtime { threads: Some(threads), ..Runtime::default() }, ..optics }
}

/// The walk that stores no edges shares neither the graph nor its parts, and has its own twin tests.
#[test]
fn a_walk_in_parts_equals_the_walk_without_a_graph() {
    for_seeds(40, 4000..9000, |seed, len| {
        let rng = &mut StdRng::seed_from_u64(seed);
        let (shape, columns) = (SHAPES.choose(rng).unwrap(), rng.random_range(2..5));
        let rows = shape.rows(len, columns, rng);
        let weights = rng.random_bool(0.3).then(|| uneven_weights(&rows, rng));
        let metrics = [Metric::Euclidean, Metric::Euclidean, Metric::Chebyshev, Metric::Cosine];
        let (metric, rows) = (metrics.choose(rng).unwrap(), Forms::new(&rows, 0.0));
        let optics = Optics {
            max_eps: *[0.3, f64::INFINITY, f64::INFINITY].choose(rng).unwrap(),
            sample_weight: weights.as_deref(),
            ..Optics::new(*[1, 2, 3, 5, 10, 30, 100].choose(rng).unwrap())
        };
        let fit = |threads, stored_neighbours| {
            let optics = on_threads(threads, Optics { stored_neighbours, ..optics });
            optics.fit(Data::Dense(rows.dense(), metric)).unwrap()
        };
        let expected = fit(1, Some(0));
        for (threads, stored) in [(2, None), (16, None), (3, Some(20))] {
            assert!(fit(threads, stored) == expected, "{shape:?} {metric:?} {threads} {stored:?}");
        }
    });
}

/// In the first pattern, -8 is visited before 15 although 15 joins the others at a lower level. In the
/// second, 8 is taken at 4 before its part offers it 3. Each is repeated, so that parts are cut.
#[test]
fn offers_that_are_one_sided_or_late_equal_the_twin() {
    let patterns: [(&[f64], _); 2] =
        [(&[0., 2., 4., 6., -8., 15., 16.], 3), (&[7., 0., 8., 6., 3., 1.], 4)];
    for (pattern, min_samples) in patterns {
        let row = |copy: i32, x: f64| [vec![x, f64::from(copy * copy + 40 * copy)], vec![0.0; 30]];
        let copies = (0..60).flat_map(|copy| pattern.iter().map(move |&x| row(copy, x).concat()));
        let rows: twin::Matrix = copies.collect();
        let optics = Optics { search: SearchMethod::Tree, ..Optics::new(min_samples) };
        let order = on_threads(6, optics).fit(Dense::new(&rows.concat(), 32).unwrap()).unwrap();
        assert!(order == twin::walk(&twin::among(&Metric::Euclidean, &rows), &optics));
    }
}

/// Beside a date, the other columns hardly turn a row, so its cosine keys are a few rounding errors.
#[test]
fn directions_that_differ_by_rounding_equal_the_twin() {
    for_seeds(12, 400..700, |seed, len| {
        let rng = &mut StdRng::seed_from_u64(seed);
        let (mut rows, factor) = (Shape::Dates.rows(len, 4, rng), rng.random_range(3.0..5.5));
        rows.iter_mut()
            .flat_map(|row| &mut row[1..])
            .for_each(|value| *value *= 10f64.powf(factor));
        // This row keeps the levels rounded, as the twin's always are.
        rows[1][0] = 1.0;
        let optics = Optics { search: SearchMethod::Tree, ..Optics::new(rng.random_range(2..90)) };
        let expected = twin::walk(&twin::among(&Metric::Cosine, &rows), &optics);
        for stored_neighbours in [None, Some(0), Some(optics.min_samples - 1)] {
            let optics = Optics { stored_neighbours, ..optics };
            let order = optics.fit(Data::Dense(Forms::new(&rows, 0.0).dense(), &Metric::Cosine));
            assert!(twin::without_copies(order.unwrap()) == expected, "{stored_neighbours:?}");
        }
    });
}
