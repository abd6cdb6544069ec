//! The definitions, written as plainly as possible over a full matrix of distances.

use optics_rs::{ClusterOrder, Metric, Optics, OptionalIndex, OutlierFactor};

pub type Matrix = Vec<Vec<f64>>;

/// `numpy.around(x, 15)`.
fn round(distance: f64) -> f64 {
    (distance * 1e15).round_ties_even() / 1e15
}

fn unit(row: &[f64]) -> Vec<f64> {
    let length = row.iter().map(|value| value * value).sum::<f64>().sqrt();
    row.iter().map(|value| if length > 0.0 { value / length } else { 0.0 }).collect()
}

fn distance(metric: &Metric, a: &[f64], b: &[f64]) -> f64 {
    let gaps = a.iter().zip(b).map(|(a, b)| (a - b).abs());
    let sum = |terms: &mut dyn Iterator<Item = f64>| terms.fold(0.0, |sum, term| sum + term);
    let share = |part: f64, whole: f64| if whole > 0.0 { part / whole } else { 0.0 };
    match metric {
        Metric::Euclidean => sum(&mut gaps.map(|gap| gap * gap)).sqrt(),
        Metric::SquaredEuclidean => sum(&mut gaps.map(|gap| gap * gap)),
        Metric::Manhattan => sum(&mut { gaps }),
        Metric::Chebyshev => gaps.fold(0.0, f64::max),
        Metric::Minkowski { p, weights: None } => {
            sum(&mut gaps.map(|gap| gap.powf(*p))).powf(1.0 / p)
        }
        Metric::Periodic { p, weights: None, boxsize } => {
            let gap = |((a, b), &size): ((&f64, &f64), &f64)| {
                let wrap = |x: &f64| if size.is_finite() { x.rem_euclid(size) % size } else { *x };
                let gap = (wrap(a) - wrap(b)).abs();
                gap.min(size - gap)
            };
            let gaps: Vec<f64> = a.iter().zip(b).zip(boxsize).map(gap).collect();
            let open = match p {
                1.0 => Metric::Manhattan,
                2.0 => Metric::Euclidean,
                _ => Metric::Chebyshev,
            };
            distance(&open, &gaps, &vec![0.0; gaps.len()])
        }
        Metric::StandardisedEuclidean { variances } => {
            sum(&mut gaps.zip(variances).map(|(gap, variance)| gap * gap / variance)).sqrt()
        }
        Metric::Canberra => {
            let wholes = a.iter().zip(b).map(|(a, b)| a.abs() + b.abs());
            sum(&mut gaps.zip(wholes).map(|(gap, whole)| share(gap, whole)))
        }
        Metric::BrayCurtis => {
            share(sum(&mut { gaps }), sum(&mut a.iter().zip(b).map(|(a, b)| a + b)))
        }
        Metric::Hamming => gaps.filter(|&gap| gap > 0.0).count() as f64 / a.len() as f64,
        Metric::Cosine => (1.0 - sum(&mut a.iter().zip(b).map(|(a, b)| a * b))).clamp(0.0, 2.0),
        Metric::Boolean(_) => {
            let count = |holds: fn(bool, bool) -> bool| {
                a.iter().zip(b).filter(|&(&a, &b)| holds(a != 0.0, b != 0.0)).count() as f64
            };
            count(|a, b| a != b) / count(|a, b| a || b).max(1.0)
        }
        _ => unimplemented!("the Python tests cover {metric:?}"),
    }
}

/// The distances from each of `from` to each of `to`.
pub fn between(metric: &Metric, from: &Matrix, to: &Matrix) -> Matrix {
    let prepare = |rows: &Matrix| match metric {
        Metric::Cosine => rows.iter().map(|row| unit(row)).collect(),
        _ => rows.clone(),
    };
    let (from, to) = (prepare(from), prepare(to));
    from.iter().map(|a| to.iter().map(|b| distance(metric, a, b)).collect()).collect()
}

/// The distances among rows. Rounding errors never part a row from itself or its direction.
pub fn among(metric: &Metric, rows: &Matrix) -> Matrix {
    let mut distances = between(metric, rows, rows);
    for (p, distances) in distances.iter_mut().enumerate() {
        for (o, distance) in distances.iter_mut().enumerate() {
            let is_noise = *metric == Metric::Cosine && *distance < 1e-12;
            if p == o || (is_noise && unit(&rows[p]) == unit(&rows[o])) {
                *distance = 0.0;
            }
        }
    }
    distances
}

fn weight(optics: &Optics, row: usize) -> f64 {
    optics.sample_weight.map_or(1.0, |weights| weights[row])
}

fn core_distance(distances: &[f64], optics: &Optics) -> f64 {
    let mut nearest: Vec<usize> = (0..distances.len()).collect();
    nearest.sort_by(|&a, &b| distances[a].total_cmp(&distances[b]));
    let mut held = 0.0;
    let last = nearest.into_iter().find(|&row| {
        held += weight(optics, row);
        held >= optics.min_samples as f64
    });
    last.map_or(f64::INFINITY, |row| distances[row])
}

fn offer(core_distance: f64, distance: f64, max_eps: f64) -> f64 {
    if distance <= max_eps { round(distance).max(core_distance) } else { f64::INFINITY }
}

pub fn walk(distances: &Matrix, optics: &Optics) -> ClusterOrder {
    let len = distances.len();
    let core = |distances: &Vec<f64>| offer(0.0, core_distance(distances, optics), optics.max_eps);
    let core_distances: Vec<f64> = distances.iter().map(core).collect();
    let (mut reachability, mut predecessor) =
        (vec![f64::INFINITY; len], vec![OptionalIndex::NONE; len]);
    let (mut border_distances, mut border_sources) = (reachability.clone(), predecessor.clone());
    let (mut ordering, mut is_visited) = (Vec::new(), vec![false; len]);
    while let Some(p) = (0..len)
        .filter(|&row| !is_visited[row])
        .min_by(|&a, &b| reachability[a].total_cmp(&reachability[b]))
    {
        ordering.push(p);
        is_visited[p] = true;
        for o in 0..len {
            let offer = offer(core_distances[p], distances[p][o], optics.max_eps);
            if !is_visited[o] && offer < reachability[o] {
                (reachability[o], predecessor[o]) = (offer, OptionalIndex::new(p));
            }
            if offer < border_distances[o].min(core_distances[o]) {
                (border_distances[o], border_sources[o]) = (offer, OptionalIndex::new(p));
            }
        }
    }
    ClusterOrder {
        ordering,
        core_distances,
        reachability,
        predecessor,
        border_distances,
        border_sources,
        first_copies: Vec::new(),
        min_samples: optics.min_samples,
        sample_weight: optics.sample_weight.map(Vec::from),
        ..ClusterOrder::default()
    }
}

/// Which rows count as equal depends on the form of the data, so that has a test of its own.
pub fn without_copies(order: ClusterOrder) -> ClusterOrder {
    ClusterOrder { first_copies: Vec::new(), ..order }
}

pub fn predict(
    distances: &Matrix,
    core_distances: &[f64],
    max_eps: f64,
) -> (Vec<OptionalIndex>, Vec<f64>) {
    let cheapest = |distances: &Vec<f64>| {
        let offers =
            core_distances.iter().zip(distances).map(|(&core, &to)| offer(core, to, max_eps));
        (0..).map(OptionalIndex::new).zip(offers).fold(
            (OptionalIndex::NONE, f64::INFINITY),
            |best, next| if next.1 < best.1 { next } else { best },
        )
    };
    distances.iter().map(cheapest).unzip()
}

/// The neighbours of a pile score infinity here. The Python tests cover their finite scores.
pub fn outlier_factors(distances: &Matrix, optics: &Optics, factor: OutlierFactor) -> Vec<f64> {
    let rows = 0..distances.len();
    let cores: Vec<f64> = distances.iter().map(|row| core_distance(row, optics)).collect();
    let mean = |p: usize, term: &dyn Fn(usize) -> f64| {
        let is_self = |o| f64::from(factor == OutlierFactor::Lof && o == p);
        // What a row lacks of a whole one is taken from its copies.
        let copies = |o: usize| distances[o] == distances[p];
        let own: f64 = rows.clone().filter(|&o| copies(o)).map(|o| weight(optics, o)).sum();
        let mass = |o| match o {
            _ if o == p => own - is_self(o),
            _ if copies(o) => 0.0,
            _ => weight(optics, o),
        };
        let near = rows.clone().filter(|&o| distances[p][o] <= cores[p] && mass(o) > 0.0);
        near.clone().map(|o| mass(o) * term(o)).sum::<f64>() / near.map(mass).sum::<f64>()
    };
    let density = |p| 1.0 / mean(p, &|o| cores[o].max(distances[p][o]));
    let densities: Vec<f64> = rows.clone().map(density).collect();
    let factor = |p: usize| match densities[p] {
        f64::INFINITY => 1.0,
        density => mean(p, &|o| densities[o]) / density,
    };
    rows.clone().map(factor).collect()
}
