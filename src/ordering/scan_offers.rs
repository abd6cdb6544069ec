//! Offers found by a scan as the walk goes, in memory that does not depend on `min_samples`.
//!
//! A block job is efficient only for many rows at once. So a point that is visited is searched together
//! with those near the front of the queue. Each keeps its core key, and the few offers that could
//! still win then. Every point is visited in the end, so a wrong guess costs no work.

use hashbrown::HashMap;

use super::walk::{Offers, Seeds};
use crate::Result;
use crate::index::Index;
use crate::index::scan::{Batch, Entry, Scanner};
use crate::neighbours::Density;
use crate::runtime::{Workers, memory};

/// The most points that one thread searches at once.
const MOST_ROWS: usize = 96;

/// The offers that may wait for their point's visit, on average for each point. A wide row is dear to
/// search again, so its offers may take as much memory as it does in single precision.
fn most_waiting(scanner: &Scanner) -> usize {
    (scanner.points.columns() / 2).clamp(64, 256)
}

pub(crate) struct ScanOffers<'a> {
    scanner: &'a Scanner<'a>,
    density: Density<'a>,
    /// Those to use in place of the neighbourhoods'.
    core_keys: Option<&'a [f64]>,
    workers: &'a Workers<'a>,
    /// For each point, the key of its best offer, and a bound on that in the scan's units.
    held: Vec<f64>,
    limits: Vec<f32>,
    is_visited: Vec<bool>,
    /// The core key and the offers of each point that has been searched but not visited.
    searched: HashMap<u32, (f64, Vec<Entry>), foldhash::fast::FixedState>,
    /// How many offers those are, and how many points to search next.
    waiting: usize,
    batch_size: usize,
}

impl<'a> ScanOffers<'a> {
    pub fn new(
        scanner: &'a Scanner,
        density: Density<'a>,
        core_keys: Option<&'a [f64]>,
        workers: &'a Workers,
    ) -> Result<Self> {
        let len = scanner.rows().len();
        memory::expect(len, 64 + 2 * most_waiting(scanner) * size_of::<Entry>())?;
        Ok(Self {
            scanner,
            density,
            core_keys,
            workers,
            held: vec![f64::INFINITY; len],
            limits: vec![scanner.scan.above(density.max_key); len],
            is_visited: vec![false; len],
            searched: HashMap::default(),
            waiting: 0,
            batch_size: 1,
        })
    }

    fn search(&mut self, point: u32, seeds: &Seeds) -> Result<()> {
        let (threads, budget) =
            (self.workers.threads(), most_waiting(self.scanner) * self.held.len());
        if self.waiting > budget {
            self.drop_beaten_offers(budget);
        }
        let likely = seeds.likely_next(2 * self.batch_size + self.searched.len()).into_iter();
        let is_new = |next: &u32| {
            *next != point && !self.is_visited[*next as usize] && !self.searched.contains_key(next)
        };
        let mut points: Vec<u32> =
            std::iter::once(point).chain(likely.filter(is_new)).take(self.batch_size).collect();
        points.sort_unstable();
        let Self { scanner, ref density, core_keys, workers, ref limits, .. } = *self;
        let parts = workers.map(points.chunks(points.len().div_ceil(threads)), |points| {
            let mut batch = Batch::default();
            batch.set_points(points.iter().copied());
            scanner.offers(&mut batch, density, core_keys, limits, workers)
        })?;
        // Early offers win nearly everywhere, so batches grow only as fast as their offers allow.
        let each = parts.iter().map(|part| part.1).sum::<usize>() / points.len() + 1;
        let most = threads * MOST_ROWS.min(scanner.most_rows());
        self.batch_size = (budget / 2 / each).clamp(1, most.min(2 * self.batch_size));
        for (point, found) in points.into_iter().zip(parts.into_iter().flat_map(|part| part.0)) {
            self.waiting += found.1.len();
            self.searched.insert(point, found);
        }
        Ok(())
    }

    /// Makes room. If that is not enough, the points with the most offers are forgotten, and searched again.
    fn drop_beaten_offers(&mut self, budget: usize) {
        for (core_key, offers) in self.searched.values_mut() {
            let may_win = |to: usize, low: f32| low <= self.limits[to] && *core_key < self.held[to];
            offers.retain(|offer| may_win(offer.point() as usize, offer.low()));
            offers.shrink_to_fit();
        }
        let mut sizes: Vec<_> =
            self.searched.iter().map(|(&point, (_, offers))| (offers.len(), point)).collect();
        sizes.sort_unstable();
        self.waiting = sizes.iter().map(|&(size, _)| size).sum();
        while 4 * self.waiting > 3 * budget
            && let Some((size, point)) = sizes.pop()
        {
            self.searched.remove(&point);
            self.waiting -= size;
        }
    }
}

impl Offers for ScanOffers<'_> {
    fn visit(&mut self, point: u32, seeds: &mut Seeds) -> Result<f64> {
        if !self.searched.contains_key(&point) {
            self.search(point, seeds)?;
        }
        let (core_key, offers) = self.searched.remove(&point).expect("the point has been searched");
        (self.is_visited[point as usize], self.waiting) = (true, self.waiting - offers.len());
        let (scan, Density { scale, max_key, .. }) = (self.scanner.scan, self.density);
        // An offer that is surely within the core distance needs no exact key.
        let (mut short, mut long) = (Vec::new(), Vec::new());
        for offer in offers {
            let to = offer.point() as usize;
            if offer.low() <= self.limits[to] && core_key < self.held[to] && to != point as usize {
                let is_short = scan.key_above(offer.high()) <= core_key.min(max_key);
                if is_short { &mut short } else { &mut long }.push(offer.point());
            }
        }
        let mut keys = vec![0.0; long.len()];
        self.scanner.keys(point, &long, &mut keys)?;
        for (to, key) in short.into_iter().map(|to| (to, 0.0)).chain(long.into_iter().zip(keys)) {
            if key <= max_key && key < self.held[to as usize] {
                let key = key.max(core_key);
                (self.held[to as usize], self.limits[to as usize]) =
                    (key, scan.above(key.min(max_key)));
                seeds.offer(to, scale.level(key));
            }
        }
        Ok(scale.level(core_key))
    }

    fn steps_per_report(&self) -> usize {
        16
    }
}
