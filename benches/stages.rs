//! `cargo bench`: the whole fit, its stages, and the choices that its constants rest on.

use std::cell::LazyCell;
use std::num::NonZeroUsize;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use criterion::{BenchmarkId, Criterion, SamplingMode, criterion_group, criterion_main};
use kiddo::{ImmutableKdTree, SquaredEuclidean};
use optics_rs::{
    AutoOptics, ClusterOrder, Data, Dense, Metric, Model, Optics, Predictor, Progress, Runtime,
    SearchMethod, Xi,
};
use rand::prelude::*;
use rand_distr::StandardNormal;

const MIN_SAMPLES: usize = 10;
const ROWS: usize = 200_000;

/// 20 Gaussians of mixed width in 5 % noise.
fn mixture(rows: usize, columns: usize) -> Vec<f64> {
    let mut rng = StdRng::seed_from_u64(0);
    let centres: Vec<f64> = (0..20 * columns).map(|_| rng.random_range(0.0..100.0)).collect();
    let mut values = Vec::with_capacity(rows * columns);
    for _ in 0..rows {
        let (cluster, is_noise) = (rng.random_range(0..20), rng.random_bool(0.05));
        let width = 0.3 + 0.14 * cluster as f64;
        values.extend(centres[cluster * columns..][..columns].iter().map(|centre| {
            let offset = width * rng.sample::<f64, _>(StandardNormal);
            if is_noise { rng.random_range(0.0..100.0) } else { centre + offset }
        }));
    }
    values
}

/// Fits, and checks the last row of the ordering against the definition.
fn checked_fit(optics: Optics, values: &[f64], columns: usize) -> ClusterOrder {
    let order = optics.fit(Dense::new(values, columns).unwrap()).unwrap();
    let last = order.ordering[order.ordering.len() - 1];
    let offer = |(row, core): (&[f64], &f64)| {
        let squares = row.iter().zip(&values[last * columns..]).map(|(a, b)| (a - b) * (a - b));
        core.max(squares.sum::<f64>().sqrt())
    };
    let offers = values.chunks(columns).zip(&order.core_distances).map(offer).enumerate();
    let least = offers.filter(|&(row, _)| row != last).fold(f64::INFINITY, |a, (_, b)| a.min(b));
    assert!((order.reachability[last] - least).abs() < 1e-12);
    order
}

fn group<'a>(
    criterion: &'a mut Criterion,
    name: &str,
) -> criterion::BenchmarkGroup<'a, criterion::measurement::WallTime> {
    let mut group = criterion.benchmark_group(name);
    group.sampling_mode(SamplingMode::Flat);
    group
}

/// Times a fit for each labelled `(parameters, rows, columns)`.
fn fits(criterion: &mut Criterion, name: &str, cases: Vec<(String, Optics, usize, usize)>) {
    let mut group = group(criterion, name);
    for (label, optics, rows, columns) in cases {
        let mut values = None;
        group.bench_function(BenchmarkId::new(label, format!("{rows}x{columns}")), |bencher| {
            let values = values.get_or_insert_with(|| {
                let values = mixture(rows, columns);
                checked_fit(optics, &values, columns);
                values
            });
            bencher.iter(|| optics.fit(Dense::new(values, columns).unwrap()));
        });
    }
}

fn whole_fit(criterion: &mut Criterion) {
    let sizes = [(100, 2), (10_000, 2), (ROWS, 2), (1_000_000, 2), (ROWS, 5), (20_000, 128)];
    let case = |(rows, columns)| ("euclidean".into(), Optics::new(MIN_SAMPLES), rows, columns);
    let runtime = Runtime { threads: Some(1), ..Runtime::default() };
    let one_thread = ("one thread".into(), Optics { runtime, ..Optics::new(MIN_SAMPLES) }, ROWS, 2);
    fits(criterion, "fit", sizes.map(case).into_iter().chain([one_thread]).collect());
}

/// The tree against the scan, and the automatic choice between them.
fn columns(criterion: &mut Criterion) {
    let searches = [SearchMethod::Tree, SearchMethod::Scan, SearchMethod::Auto];
    let case = |columns, search| {
        (format!("{search:?}"), Optics { search, ..Optics::new(MIN_SAMPLES) }, 20_000, columns)
    };
    let cases = [8, 16, 32, 128].map(|columns| searches.map(|search| case(columns, search)));
    fits(criterion, "columns", cases.concat());
}

/// Stored neighbours against neighbours found during the walk.
fn min_samples(criterion: &mut Criterion) {
    let routes = [("stored", Some(usize::MAX)), ("found", Some(0))];
    let case = |min_samples, (route, stored_neighbours)| {
        let optics = Optics { stored_neighbours, ..Optics::new(min_samples) };
        (format!("{route}/{min_samples}"), optics, 50_000, 2)
    };
    let cases = [2, 30, 100, 300].map(|min_samples| routes.map(|route| case(min_samples, route)));
    fits(criterion, "min_samples", cases.concat());
}

/// How long a fit spends in one stage, by the times at which the monitor hears of new ones.
fn time_in(stage: &str, points: Dense, threads: Option<usize>) -> Duration {
    let clock = Mutex::new((Duration::ZERO, None::<Instant>));
    let monitor = |progress: Progress| {
        let (total, since) = &mut *clock.lock().unwrap();
        *total += since.map_or(Duration::ZERO, |since| since.elapsed());
        *since = (progress.stage == stage).then(Instant::now);
        true
    };
    let runtime = Runtime { threads, monitor: Some(&monitor), ..Runtime::default() };
    Optics { runtime, ..Optics::new(MIN_SAMPLES) }.fit(points).unwrap();
    let (total, since) = clock.into_inner().unwrap();
    total + since.map_or(Duration::ZERO, |since| since.elapsed())
}

fn stages(criterion: &mut Criterion) {
    let (values, optics) = (mixture(ROWS, 2), Optics::new(MIN_SAMPLES));
    let (points, order) = (Dense::new(&values, 2).unwrap(), checked_fit(optics, &values, 2));
    let mut group = group(criterion, "stages");
    for stage in ["indexing", "neighbours", "spanning tree", "graph", "ordering", "results"] {
        group.bench_function(stage, |bencher| {
            bencher.iter_custom(|runs| (0..runs).map(|_| time_in(stage, points, None)).sum());
        });
    }
    let plot = order.plot().unwrap();
    group.bench_function("plot", |bencher| bencher.iter(|| order.plot()));
    group.bench_function("xi", |bencher| {
        bencher.iter(|| plot.xi(&order.predecessor, Xi::new(MIN_SAMPLES)));
    });
    group.bench_function("cut", |bencher| bencher.iter(|| plot.cut(&order.core_distances, 0.1)));
    let predictor =
        Predictor::new(points, &order.core_distances, optics.max_eps, optics.runtime).unwrap();
    group.bench_function("predict", |bencher| {
        bencher.iter(|| predictor.predict(points, optics.runtime));
    });
}

/// Wide rows in single precision: the exact fit, an approximate one, and the questions to a model.
fn embeddings(criterion: &mut Criterion) {
    let (mut rng, len, columns) = (StdRng::seed_from_u64(0), 40_000, 256);
    let mut normal =
        |column: usize| rng.sample::<f32, _>(StandardNormal) / (8.0 + column as f32).sqrt();
    let topics: Vec<f32> = (0..200 * columns).map(|at| normal(at % columns)).collect();
    let values: Vec<f32> =
        (0..len * columns).map(|at| topics[at % topics.len()] + normal(at % columns)).collect();
    let rows = Dense::new(&values, columns).unwrap();
    let (data, optics) = (Data::Stored(&rows, &Metric::Cosine), Optics::new(MIN_SAMPLES));
    let mut group = group(criterion, "embeddings");
    for recall in [1.0, 0.95] {
        group.bench_function(format!("recall {recall}"), |bencher| {
            bencher
                .iter(|| assert!(Optics { recall, ..optics }.fit(data).unwrap().recall >= recall));
        });
    }
    let auto = AutoOptics { recall: 0.95, ..AutoOptics::default() };
    group.bench_function("auto", |bencher| bencher.iter(|| auto.fit(data).unwrap()));
    let fit = LazyCell::new(|| auto.fit(data).unwrap());
    let model = LazyCell::new(|| Model::new(optics, data, &fit.order, &fit.clustering).unwrap());
    let new = Dense::new(&values[..200 * columns], columns).unwrap();
    let new = Data::Stored(&new, &Metric::Cosine);
    group.bench_function("predict", |bencher| bencher.iter(|| model.predict(new).unwrap()));
    group
        .bench_function("membership", |bencher| bencher.iter(|| model.membership_of(new).unwrap()));
}

/// Our tree against `kiddo`'s on the fit's self-join, building included, on one thread.
fn self_join(criterion: &mut Criterion) {
    let values = mixture(ROWS, 2);
    let points = Dense::new(&values, 2).unwrap();
    let order = checked_fit(Optics::new(MIN_SAMPLES), &values, 2);
    let mut group = group(criterion, "self_join");
    group.bench_function("ours", |bencher| {
        let once = || time_in("indexing", points, Some(1)) + time_in("neighbours", points, Some(1));
        bencher.iter_custom(|runs| (0..runs).map(|_| once()).sum());
    });
    // Queries in the order of the walk are near each other, as ours are.
    let rows: Vec<[f64; 2]> = order.ordering.iter().map(|&row| values.as_chunks().0[row]).collect();
    let count = NonZeroUsize::new(MIN_SAMPLES).unwrap();
    group.bench_function("kiddo", |bencher| {
        bencher.iter(|| {
            let tree = ImmutableKdTree::<f64, 2>::new_from_slice(&rows).unwrap();
            for (point, &row) in rows.iter().zip(&order.ordering) {
                let found = tree.query(point).nearest_n::<SquaredEuclidean<f64>>(count).execute();
                let core_distance = found[MIN_SAMPLES - 1].distance.sqrt();
                assert!((core_distance - order.core_distances[row]).abs() < 1e-12);
            }
        });
    });
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(2));
    targets = whole_fit, stages, embeddings, self_join, columns, min_samples
}
criterion_main!(benches);
