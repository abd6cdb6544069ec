//! Many small, separate clumps, which leave the spanning tree most of the work.

use optics_rs::{Data, Instructions, Metric, Optics, Runtime, SearchMethod};
use rand::prelude::*;

use crate::cases::Forms;
use crate::twin::{self, Matrix};
use crate::{for_seeds, watch};

/// Each clump is `size` corners of a unit cube at a site of a coarse lattice.
fn clumps(count: usize, size: usize, columns: usize, side: f64, rng: &mut StdRng) -> Matrix {
    let mut rows = Matrix::new();
    for _ in 0..count {
        let site: Vec<f64> =
            (0..columns).map(|_| 4.0 * rng.random_range(0.0..side).floor()).collect();
        for _ in 0..size {
            rows.push(site.iter().map(|x| x + f64::from(rng.random_range(0..2))).collect());
        }
    }
    rows.shuffle(rng);
    rows
}

/// The spanning tree takes many rounds, and its edges tie in all.
#[test]
fn clumps_at_tied_distances_equal_the_twin() {
    for_seeds(1500, 10..90, |seed, count| {
        let mut rng = StdRng::seed_from_u64(seed);
        let (columns, size) = (rng.random_range(2..5), rng.random_range(3..5));
        let sites = f64::from(rng.random_range(2..9)) * count as f64;
        let rows = clumps(count, size, columns, sites.powf(1.0 / columns as f64), &mut rng);
        let metric = [Metric::Chebyshev, Metric::Manhattan].choose(&mut rng).unwrap();
        let search = *[SearchMethod::Tree, SearchMethod::Scan].choose(&mut rng).unwrap();
        let optics = Optics { search, ..Optics::new(rng.random_range(1..=size)) };
        let order = optics.fit(Data::Dense(Forms::new(&rows, 0.0).dense(), metric)).unwrap();
        assert!(twin::without_copies(order) == twin::walk(&twin::among(metric, &rows), &optics));
    });
}

#[test]
fn a_fit_that_gives_up_its_tree_for_a_scan_equals_the_twin() {
    let rows = clumps(250, 16, 24, 9.0, &mut StdRng::seed_from_u64(0));
    let expected = twin::walk(&twin::among(&Metric::Euclidean, &rows), &Optics::new(5));
    for instructions in [Instructions::Avx2, Instructions::Widest] {
        let runtime = Runtime { instructions, threads: Some(1), ..Runtime::default() };
        let forms = Forms::new(&rows, 0.0);
        let (order, stages) =
            watch(Optics { runtime, ..Optics::new(5) }, forms.dense().into(), &[]);
        assert!(order.unwrap() == expected);

        assert!(stages.windows(2).any(|pair| pair == ["spanning tree", "coding"]), "{stages:?}");
    }
}

/// Only at a size beyond the twin's reach does a scan keep one floor for several tiles.
#[test]
fn a_scan_of_many_tiles_equals_the_tree() {
    let rows = Forms::new(&clumps(20_000, 6, 4, 25.0, &mut StdRng::seed_from_u64(0)), 0.0);
    let fit = |search| Optics { search, ..Optics::new(4) }.fit(rows.dense()).unwrap();
    assert!(fit(SearchMethod::Scan) == fit(SearchMethod::Tree));
}
