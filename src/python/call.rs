//! Runs a computation without the GIL, while Python still gets its signals and its exceptions.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PySystemExit, PyValueError};
use pyo3::prelude::*;

use super::device::Device;
use crate::runtime::lock;
use crate::{Error, Instructions, Progress, Runtime};

/// Taking the GIL can mean a wait for other threads, so signals are checked no more often than this.
const QUIET: Duration = Duration::from_millis(40);

/// The longest that an exiting interpreter waits for Python code that a computation has called.
const GRACE: Duration = Duration::from_secs(10);

/// The thread that is shutting the interpreter down.
static EXITING: OnceLock<ThreadId> = OnceLock::new();

/// How many computations are running Python code.
static IN_PYTHON: AtomicUsize = AtomicUsize::new(0);

/// Runs at exit. Python then ends daemon threads by unwinding their stacks, which aborts the process
/// if it meets Rust's frames. So their computations must be out of Python code by then, and stay out.
#[pyfunction]
pub(super) fn leave_python(py: Python) {
    EXITING.get_or_init(|| thread::current().id());
    let start = Instant::now();
    while IN_PYTHON.load(SeqCst) > 0 && start.elapsed() < GRACE {
        py.detach(|| thread::sleep(Duration::from_millis(1)));
    }
}

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(message) => PyValueError::new_err(message),
            Error::OutOfMemory(message) => PyMemoryError::new_err(message),
            Error::Interrupted => PyKeyboardInterrupt::new_err(()),
        }
    }
}

/// The facade's `Resources`.
#[derive(FromPyObject)]
pub(super) struct Resources {
    threads: Option<usize>,
    report: Option<Py<PyAny>>,
    uses_avx512: bool,
    device: Option<Py<PyAny>>,
}

/// One call from Python. It keeps the exception that stopped the computation, if one did.
#[derive(Default)]
pub(super) struct Call {
    exception: Mutex<Option<PyErr>>,
}

impl Call {
    /// Runs Python code from inside the computation. An exception stops it.
    pub fn attach<T>(&self, code: impl FnOnce(Python) -> PyResult<T>) -> crate::Result<T> {
        let guarded = |py: Python| {
            IN_PYTHON.fetch_add(1, SeqCst);
            let is_late = EXITING.get().is_some_and(|&exiting| exiting != thread::current().id());
            // This exception ends a thread quietly.
            let result = if is_late { Err(PySystemExit::new_err(())) } else { code(py) };
            IN_PYTHON.fetch_sub(1, SeqCst);
            result
        };
        // There is no interpreter to attach to if a daemon thread outlives it.
        Python::try_attach(guarded).ok_or(Error::Interrupted)?.map_err(|exception| {
            lock(&self.exception).get_or_insert(exception);
            Error::Interrupted
        })
    }

    pub fn run<T: Send>(
        &self,
        py: Python,
        resources: &Resources,
        job: impl FnOnce(Runtime) -> crate::Result<T> + Send,
    ) -> PyResult<T> {
        let polled = Mutex::new(Instant::now());
        let monitor = |Progress { stage, done, total }| {
            if resources.report.is_none() && lock(&polled).elapsed() < QUIET {
                return true;
            }
            *lock(&polled) = Instant::now();
            let poll = |py: Python| {
                py.check_signals()?;
                resources
                    .report
                    .iter()
                    .try_for_each(|report| report.call1(py, (stage, done, total)).map(drop))
            };
            self.attach(poll).is_ok()
        };
        let device = resources.device.as_ref().map(|device| Device::new(py, device, self));
        let device = device.transpose()?;
        let result = py.detach(|| {
            job(Runtime {
                threads: resources.threads,
                monitor: Some(&monitor),
                accelerator: device.as_ref().map(|device| device as _),
                instructions: if resources.uses_avx512 {
                    Instructions::Widest
                } else {
                    Instructions::Avx2
                },
                ..Runtime::default()
            })
        });
        result.map_err(|error| lock(&self.exception).take().unwrap_or_else(|| error.into()))
    }
}
