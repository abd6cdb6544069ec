//! The threads of one call.
//!
//! Each call has a private pool, because a global one hangs in a forked child, and joins it before
//! returning. The calling thread takes tasks like the others and polls the monitor between them,
//! so tasks must be short, or call [`Workers::advance`] as they go.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle, ThreadId};
use std::time::{Duration, Instant};

use rayon::{ThreadBuilder, ThreadPool, ThreadPoolBuilder};

use super::{Accelerator, Progress, Runtime, memory};
use crate::{Error, Result};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Input values that pay for one more thread. Starting and joining one takes about 0.1 ms, which
/// is what a fit spends on a few hundred points.
const VALUES_PER_THREAD: usize = 2048;

/// Address space that a thread may take for its stack and its allocator arena.
const THREAD_BYTES: usize = 4 << 20;

type Monitor<'a> = &'a (dyn Fn(Progress) -> bool + Sync);

pub(crate) struct Workers<'a> {
    pub arch: pulp::Arch,
    pub accelerator: Option<&'a dyn Accelerator>,
    pool: Option<&'a ThreadPool>,
    monitor: Option<Monitor<'a>>,
    caller: ThreadId,
    stopped: AtomicBool,
    done: AtomicUsize,
    stage: Mutex<Stage>,
}

struct Stage {
    name: &'static str,
    total: usize,
    polled: Instant,
}

/// Joins a pool's threads once the pool is dropped. A scope would wait only for their closures, and
/// leave them to free their thread-local memory after the call has returned.
struct Started(Vec<JoinHandle<()>>);

impl Drop for Started {
    fn drop(&mut self) {
        // A task's panic has reached the caller through the pool already.
        self.0.drain(..).for_each(|handle| drop(handle.join()));
    }
}

/// The cores that this process may use.
pub(crate) fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

impl Runtime<'_> {
    /// Runs `job` with as many threads as an input of `values` numbers deserves.
    pub(crate) fn run<T>(
        &self,
        values: usize,
        job: impl FnOnce(&Workers) -> Result<T>,
    ) -> Result<T> {
        let threads = match values / VALUES_PER_THREAD {
            0 | 1 => 1,
            deserved => deserved.min(self.threads.unwrap_or_else(cores)),
        };
        // Under a cap, the threads' arenas get at most half of the address space that is left.
        let left = (threads > 1).then(memory::address_space_left).flatten();
        let threads = left.map_or(threads, |left| threads.min(1 + left / (2 * memory::ARENA)));
        let run = |pool: Option<&ThreadPool>| {
            let mut workers = Workers::new(self.instructions.detect(), pool, self.monitor);
            workers.accelerator = self.accelerator;
            let result = job(&workers)?;
            if workers.stopped.load(Relaxed) { Err(Error::Interrupted) } else { Ok(result) }
        };
        if threads <= 1 {
            return run(None);
        }
        memory::expect(threads, THREAD_BYTES)?;
        let mut started = Started(Vec::new());
        let start = |thread: ThreadBuilder| {
            thread::Builder::new().spawn(|| thread.run()).map(|handle| started.0.push(handle))
        };
        let pool = ThreadPoolBuilder::new().num_threads(threads - 1).spawn_handler(start).build();
        let pool = pool.map_err(|cause| {
            Error::OutOfMemory(format!("cannot start {threads} threads: {cause}"))
        })?;
        run(Some(&pool))
    }
}

impl<'a> Workers<'a> {
    fn new(arch: pulp::Arch, pool: Option<&'a ThreadPool>, monitor: Option<Monitor<'a>>) -> Self {
        Self {
            arch,
            accelerator: None,
            pool,
            monitor,
            caller: thread::current().id(),
            stopped: AtomicBool::new(false),
            done: AtomicUsize::new(0),
            stage: Mutex::new(Stage { name: "preparing", total: 0, polled: Instant::now() }),
        }
    }

    pub fn threads(&self) -> usize {
        1 + self.pool.map_or(0, ThreadPool::current_num_threads)
    }

    /// Opens a stage of `total` units of work. It must be called on the calling thread.
    pub fn begin(&self, name: &'static str, total: usize) {
        let mut stage = lock(&self.stage);
        (stage.name, stage.total) = (name, total);
        self.done.store(0, Relaxed);
        self.report(&mut stage);
    }

    /// Records finished work, and fails if the computation is to stop.
    pub fn advance(&self, units: usize) -> Result<()> {
        if self.monitor.is_none() {
            return Ok(());
        }
        if units > 0 {
            self.done.fetch_add(units, Relaxed);
        }
        if thread::current().id() == self.caller {
            let mut stage = lock(&self.stage);
            if stage.polled.elapsed() >= POLL_INTERVAL {
                self.report(&mut stage);
            }
        }
        if self.stopped.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }

    fn report(&self, stage: &mut Stage) {
        if let Some(monitor) = self.monitor.filter(|_| !self.stopped.load(Relaxed)) {
            let done = self.done.load(Relaxed).min(stage.total);
            let progress = Progress { stage: stage.name, done, total: stage.total };
            self.stopped.store(!monitor(progress), Relaxed);
            stage.polled = Instant::now();
        }
    }

    /// Applies `work` to each task, on all threads, and returns the results in the tasks' order.
    pub fn map<I: Send, T: Send>(
        &self,
        tasks: impl IntoIterator<Item = I, IntoIter: Send>,
        work: impl Fn(I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        self.map_with(tasks, || (), |(), task| work(task))
    }

    /// Like [`Self::map`], with scratch space that each thread keeps from task to task.
    ///
    /// If tasks fail, the error is that of the first, whatever the number of threads.
    pub fn map_with<I: Send, S, T: Send>(
        &self,
        tasks: impl IntoIterator<Item = I, IntoIter: Send>,
        scratch: impl Fn() -> S + Sync,
        work: impl Fn(&mut S, I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let tasks = tasks.into_iter();
        let helpers = (self.threads() - 1)
            .min(tasks.size_hint().1.map_or(usize::MAX, |most| most.saturating_sub(1)));
        let queue = Mutex::new(tasks.enumerate());
        let failed = AtomicBool::new(false);
        let results = Mutex::new(Vec::new());
        self.on_threads(helpers, &|| {
            let mut scratch = scratch();
            let mut finished = Vec::new();
            while !failed.load(Relaxed) {
                let Some((number, task)) = lock(&queue).next() else { break };
                let result = self.advance(0).and_then(|()| work(&mut scratch, task));
                if result.is_err() {
                    failed.store(true, Relaxed);
                }
                finished.push((number, result));
            }
            lock(&results).append(&mut finished);
        });
        // The tasks that were begun are the first ones. A sort would be compiled for every caller.
        let finished = std::mem::take(&mut *lock(&results));
        let mut in_order: Vec<_> = finished.iter().map(|_| None).collect();
        finished.into_iter().for_each(|(number, result)| in_order[number] = Some(result));
        in_order.into_iter().flatten().collect()
    }

    /// Runs a job of several stages on the current thread alone, as one task of [`Self::map`].
    pub fn alone<T>(&self, job: impl FnOnce(&Workers) -> Result<T>) -> Result<T> {
        job(&Workers::new(self.arch, None, Some(&|_| self.advance(0).is_ok())))
    }

    /// Returns `value(i)` for each `i` below `len`, where a value costs a few nanoseconds.
    pub fn tabulate<T: bytemuck::Zeroable + Send>(
        &self,
        len: usize,
        value: impl Fn(usize) -> T + Sync,
    ) -> Result<Vec<T>> {
        const SPAN: usize = 1 << 14;
        memory::expect(len, size_of::<T>())?;
        let mut values = bytemuck::zeroed_vec(len);
        self.map(values.chunks_mut(SPAN).zip(spans(len, SPAN)), |(values, span)| {
            values.iter_mut().zip(span).for_each(|(slot, i)| *slot = value(i));
            Ok(())
        })?;
        Ok(values)
    }

    /// Sorts `items`. Equal ones come in an order that does not depend on the number of threads.
    pub fn sort_by_key<T: Send, K: Ord>(
        &self,
        items: &mut [T],
        key: impl Fn(&T) -> K + Sync,
    ) -> Result<()> {
        memory::expect(items.len(), size_of::<T>())?;
        self.map(items.chunks_mut(1 << 14), |items| {
            items.sort_unstable_by_key(&key);
            Ok(())
        })?;
        // This sort finds the sorted stretches, and only merges them.
        items.sort_by_key(key);
        Ok(())
    }

    /// The inverse of a permutation of `0..len`.
    pub fn invert(
        &self,
        len: usize,
        permutation: impl Fn(usize) -> usize + Sync,
    ) -> Result<Vec<u32>> {
        memory::expect(len, size_of::<u32>())?;
        let inverse: Vec<AtomicU32> = bytemuck::zeroed_vec(len);
        self.map(spans(len, 1 << 14), |span| {
            span.for_each(|i| inverse[permutation(i)].store(i as u32, Relaxed));
            Ok(())
        })?;
        Ok(inverse.into_iter().map(AtomicU32::into_inner).collect())
    }

    fn on_threads(&self, helpers: usize, work: &(dyn Fn() + Sync)) {
        match self.pool {
            Some(pool) if helpers > 0 => pool.in_place_scope(|scope| {
                let (busy, all_idle) = mpsc::channel::<()>();
                for busy in std::iter::repeat_n(busy, helpers) {
                    scope.spawn(move |_| {
                        work();
                        drop(busy);
                    });
                }
                work();
                // The monitor is polled while the others finish. They learn of a stop by themselves.
                while all_idle.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    let _ = self.advance(0);
                }
            }),
            _ => work(),
        }
    }
}

/// Cuts `0..len` into consecutive ranges of `size`.
pub(crate) fn spans(
    len: usize,
    size: usize,
) -> impl ExactSizeIterator<Item = Range<usize>> + Clone + Send {
    (0..len).step_by(size).map(move |start| start..len.min(start + size))
}

/// A poisoned lock means that a panic is already on its way to the caller.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
