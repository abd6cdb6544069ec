//! What can be said exactly of an approximate ordering.

use optics_rs::{FastOptics, Metric, Runtime};

use crate::cases::Forms;
use crate::for_cases;

#[test]
fn random_projections_give_a_valid_walk_whatever_the_threads() {
    for_cases(60, 20..1500, |case| {
        if !matches!(case.metric, Metric::Euclidean) {
            return;
        }
        let rows = Forms::new(&case.rows, 0.0);
        let min_samples = case.optics().min_samples.clamp(2, 20);
        let fit = |threads| {
            let runtime = Runtime { threads: Some(threads), ..Runtime::default() };
            let fast = FastOptics { n_projections: 6, runtime, ..FastOptics::new(min_samples) };
            fast.fit(rows.dense()).unwrap()
        };
        let order = fit(1);
        assert!(order == fit(7), "{}", case.name);
        let mut is_visited = vec![false; case.rows.len()];
        for &row in &order.ordering {
            if let Some(source) = order.predecessor[row].get() {
                let offer = case.distances[source][row].max(order.core_distances[source]);
                assert!(
                    is_visited[source]
                        && (order.reachability[row] - offer).abs() <= 1e-15 * (1.0 + offer)
                );
            }
            assert!(!std::mem::replace(&mut is_visited[row], true));
        }
    });
}
