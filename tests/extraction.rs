//! The extractions on arbitrary plots: against naive twins, on damaged orders, and at sizes where
//! quadratic time would not finish. The Python tests hold the twins that need the data.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use optics_rs::{
    ClusterOrder, Clustering, Dense, Error, Extractor, Hdbscan, Optics, OptionalIndex, Runtime, Xi,
};
use rand::prelude::*;

const INFINITY: f64 = f64::INFINITY;

/// An order with this plot, in which each row is reached from the one before.
fn chain(levels: Vec<f64>) -> ClusterOrder {
    let len = levels.len();
    let from = |row: usize| row.checked_sub(1).filter(|_| levels[row] < INFINITY).into();
    ClusterOrder {
        first_copies: Vec::new(),
        min_samples: 2,
        sample_weight: None,
        ordering: (0..len).collect(),
        core_distances: vec![0.0; len],
        predecessor: (0..len).map(from).collect(),
        reachability: levels,
        border_distances: vec![INFINITY; len],
        border_sources: vec![OptionalIndex::NONE; len],
        ..ClusterOrder::default()
    }
}

/// A random walk with plateaus, ties, zeros and infinities, and predecessors from anywhere before.
fn random_order(rng: &mut StdRng) -> ClusterOrder {
    let (len, base) = (rng.random_range(1..120), *[1.03f64, 1.3, 2.0].choose(rng).unwrap());
    let (mut height, rest) = (0, rng.random_range(0.0..0.8));
    let mut level = |_| {
        height += if rng.random_bool(rest) { 0 } else { rng.random_range(-3..=3) };
        *[0.0, INFINITY].get(rng.random_range(0..60)).unwrap_or(&base.powi(height))
    };
    let mut order = chain((0..len).map(&mut level).collect());
    for (row, predecessor) in order.predecessor.iter_mut().enumerate().skip(1) {
        if predecessor.get().is_some() && rng.random_bool(0.5) {
            *predecessor = OptionalIndex::new(rng.random_range(0..row));
        }
    }
    order
}

/// Definition 11 of the OPTICS paper with scikit-learn's choices, one position at a time.
fn naive_xi(order: &ClusterOrder, options: Xi) -> Vec<[usize; 2]> {
    let (len, keep) = (order.ordering.len(), 1.0 - options.xi);
    let levels = [&order.reachability[..], &[INFINITY]].concat();
    let ratio = |at: usize| levels[at] / levels[at + 1];
    let is_steep = |at, down| if down { ratio(at) >= 1.0 / keep } else { ratio(at) <= keep };
    let turns_back = |at, down| if down { ratio(at) < 1.0 } else { ratio(at) > 1.0 };
    // The open steep-down areas, each with the highest level since.
    let (mut descents, mut clusters, mut from) = (Vec::<([usize; 2], f64)>::new(), Vec::new(), 0);
    while let Some(first) = (from..len).find(|&at| is_steep(at, true) || is_steep(at, false)) {
        let between = levels[from..=first].iter().copied().fold(0.0, f64::max);
        descents.retain(|([top, _], _)| between < INFINITY && between <= levels[*top] * keep);
        descents.iter_mut().for_each(|(_, highest)| *highest = between.max(*highest));
        let (down, mut last) = (is_steep(first, true), first);
        while let Some(next) = (last + 1..len.min(last + options.min_samples + 2))
            .take_while(|&at| is_steep(at, down) || !turns_back(at, down))
            .find(|&at| is_steep(at, down))
        {
            last = next;
        }
        from = last + 1;
        if down {
            descents.push(([first, last], 0.0));
            continue;
        }
        for &([top, bottom], highest) in descents.iter().rev() {
            let (mut start, mut end, before, after) = (top, last, levels[top], levels[last + 1]);
            if before * keep >= after {
                while start < bottom && levels[start + 1] > after {
                    start += 1;
                }
            } else if after * keep >= before {
                while end > first && levels[end - 1] > before {
                    end -= 1;
                }
            }
            let is_foreign = |end: usize| {
                let inside = start as isize..end as isize;
                levels[start] <= levels[end] && !inside.contains(&order.predecessor[end].into())
            };
            while options.predecessor_correction && start < end && is_foreign(end) {
                end -= 1;
            }
            let is_too_low = after * keep < highest;
            if !is_too_low && end >= first && end - start + 1 >= options.min_cluster_size {
                clusters.push([start, end]);
            }
        }
    }
    clusters
}

fn every_extraction(order: Extractor, size: usize) -> [Result<Clustering, Error>; 6] {
    let options = Hdbscan { cluster_selection_epsilon: 0.5, ..Hdbscan::new(size) };
    [
        order.xi(Xi::new(size)),
        order.dbscan(1.5),
        order.hdbscan(options),
        order.local_maxima(size, 0.75),
        order.n_clusters(1, size),
        order.ranges(&[[0, order.ordering.len().saturating_sub(1)]]),
    ]
}

#[test]
fn xi_equals_its_twin_and_its_tree_holds_the_clusters() {
    let (mut rng, mut found) = (StdRng::seed_from_u64(0), 0);
    for _ in 0..5000 {
        let order = random_order(&mut rng);
        let options = Xi {
            xi: *[0.0, 0.01, 0.05, 0.3, 0.5, 1.0].choose(&mut rng).unwrap(),
            min_samples: rng.random_range(1..5),
            min_cluster_size: rng.random_range(2..8),
            predecessor_correction: rng.random(),
            ..Xi::new(1)
        };
        let mut flat = order.plot().unwrap().xi(&order.predecessor, options).unwrap();
        assert_eq!(flat.hierarchy, naive_xi(&order, options), "{order:?} {options:?}");
        found += flat.hierarchy.len();

        let tree = order.extract().xi(options).unwrap();
        assert_eq!(tree.labels, flat.labels, "{order:?} {options:?}");
        for (number, node) in tree.nodes.iter().enumerate() {
            let [start, end] = node.span;
            assert_eq!(tree.members(number).unwrap(), (start..=end).collect::<Vec<_>>());
            let inside = order.reachability[start + 1..=end].iter().copied();
            assert_eq!((node.size, node.level), (end - start + 1, inside.fold(0.0, f64::max)));
            assert!(node.label.is_none_or(|label| flat.levels[label] == node.level));
            let children =
                (0..tree.nodes.len()).filter(|&at| tree.nodes[at].parent == Some(number));
            assert!(children.eq(tree.children(number)));
        }
        if options.xi > 0.0 {
            flat.hierarchy.sort_by_key(|&[start, end]| (start, std::cmp::Reverse(end)));
            let spans: Vec<_> = tree.nodes.iter().map(|node| node.span).collect();
            assert_eq!(spans, flat.hierarchy, "{order:?} {options:?}");
        }
    }
    assert!(found > 10_000);
}

#[test]
fn a_damaged_order_gives_an_error_or_a_result() {
    let (mut rng, mut errors) = (StdRng::seed_from_u64(1), 0);
    for _ in 0..3000 {
        let mut order = random_order(&mut rng);
        let len = order.ordering.len();
        order.core_distances.iter_mut().for_each(|core| *core = rng.random_range(0.0..2.0));
        let (row, link) = (rng.random_range(0..len), rng.random_range(-2..=len as i64) as isize);
        let odd = *[f64::NAN, -1.0, -0.0, 1e-320, f64::MAX, INFINITY].choose(&mut rng).unwrap();
        match rng.random_range(0..8) {
            0 => order.ordering.shuffle(&mut rng),
            1 => order.ordering[row] = link as usize,
            2 => order.predecessor[row] = link.into(),
            3 => (order.border_sources[row], order.border_distances[row]) = (link.into(), odd),
            4 => order.reachability[row] = odd,
            5 => order.core_distances[row] = odd,
            6 => order.ordering.truncate(row),
            _ => order.predecessor.truncate(row),
        }
        let (view, size) = (order.extract(), rng.random_range(0..6));
        errors += every_extraction(view, size).iter().filter(|result| result.is_err()).count();
        errors += usize::from(view.glosh(size).is_err() & view.dbscan_star(1.0, size).is_err());
        assert!(view.linkage().ok().is_none_or(|merges| merges.len() == len - 1));
    }
    assert!(errors > 3000);

    let mut looped = chain(vec![1.0; 4]);
    looped.predecessor[0] = OptionalIndex::new(3);
    assert!(looped.extract().linkage().is_err() && looped.extract().glosh(2).is_err());
}

/// Peaks that fall, rise, stay level or form one valley, between dips of several widths.
fn hard_plots(len: usize) -> impl Iterator<Item = ClusterOrder> {
    let peaks: [fn(f64) -> f64; 4] = [|x| 1.0 - x, |x| x, |_| 0.5, |x| (2.0 * x - 1.0).abs()];
    [1, 3].into_iter().flat_map(move |period| {
        peaks.into_iter().map(move |peak| {
            let height = move |at: usize| (600.0 * peak(at as f64 / len as f64)).exp();
            chain(
                (0..len).map(|at| if at % period == 0 { 2.0 * height(at) } else { 1.0 }).collect(),
            )
        })
    })
}

#[test]
fn staircases_and_sawteeth_finish_whatever_their_depth() {
    let mut deepest = 0;
    for order in hard_plots(300_000) {
        let trees = every_extraction(order.extract(), 2).map(Result::unwrap);
        let steep = order.extract().xi(Xi { xi: 1e-4, ..Xi::new(2) }).unwrap();
        assert!(steep.nodes.len() < order.ordering.len());
        let condensed = &trees[2].nodes;
        let ancestors = std::iter::successors(condensed.last(), |node| condensed.get(node.parent?));
        deepest = deepest.max(ancestors.count());
    }
    assert!(deepest > 90_000);
}

#[test]
fn xi_at_zero_refuses_a_quadratic_number_of_clusters() {
    let sawtooth = chain([2.0, 1.0, 1.5].repeat(100_000));
    let options = Xi { xi: 0.0, min_cluster_size: 250_000, ..Xi::new(2) };
    assert!(sawtooth.extract().xi(options).unwrap_err().to_string().contains("use a larger xi"));
}

#[test]
fn threads_change_nothing() {
    let mut rng = StdRng::seed_from_u64(2);
    let values: Vec<f64> = (0..200_000).map(|_| f64::from(rng.random_range(0..500))).collect();
    let order = Optics::new(5).fit(Dense::new(&values, 2).unwrap()).unwrap();
    let [one, three] = [1, 3].map(|threads| {
        let runtime = Runtime { threads: Some(threads), ..Runtime::default() };
        let view = Extractor { runtime, ..order.extract() };
        (every_extraction(view, 5).map(Result::unwrap), view.linkage().unwrap())
    });
    assert!(one == three);
    assert!(one.1.is_sorted_by_key(|merge| merge.level));
}

#[test]
fn the_monitor_stops_an_extraction() {
    let mut rng = StdRng::seed_from_u64(3);
    let calls = AtomicUsize::new(0);
    let monitor = |_| calls.fetch_add(1, Relaxed) > 0;
    let runtime = Runtime { monitor: Some(&monitor), threads: Some(1), ..Runtime::default() };
    // The monitor is first asked after some time, so the plot grows until that has passed.
    let stopped = (20..26).any(|power| {
        let order = chain((0..1 << power).map(|_| rng.random()).collect());
        Extractor { runtime, ..order.extract() }.glosh(2) == Err(Error::Interrupted)
    });
    assert!(stopped);
    assert_eq!(calls.into_inner(), 1);
}
