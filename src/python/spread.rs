//! Rows on a Dask cluster: [`Shards`] whose work is done by the facade, and the workers' [`Shard`].

use numpy::{PyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::call::{Call, Resources};
use super::source::Source;
use crate::{Queue, Result, RowStore, Shards};

/// The facade's `Scattered`.
#[derive(FromPyObject)]
pub(super) struct Scattered {
    shards: Py<PyAny>,
    blocks: Vec<usize>,
    columns: usize,
    slots: usize,
}

pub(super) struct Remote<'a> {
    pub rows: &'a Scattered,
    pub call: &'a Call,
}

impl RowStore for Remote<'_> {
    fn rows(&self) -> usize {
        self.rows.blocks.iter().sum()
    }

    fn columns(&self) -> usize {
        self.rows.columns
    }

    fn read(&self, rows: &[u32], values: &mut [f64]) -> Result<()> {
        self.call.attach(|py| {
            let read = self
                .rows
                .shards
                .bind(py)
                .call_method1("read", (PyArray1::from_slice(py, rows),))?;
            let read: PyReadonlyArray2<f64> = read.extract()?;
            if read.as_slice()?.len() != values.len() {
                return Err(PyValueError::new_err(
                    "the cluster did not send the rows it was asked for",
                ));
            }
            values.copy_from_slice(read.as_slice()?);
            Ok(())
        })
    }
}

impl Shards for Remote<'_> {
    fn blocks(&self) -> Vec<usize> {
        self.rows.blocks.clone()
    }

    fn slots(&self) -> usize {
        self.rows.slots
    }

    fn open(&self, rows: &[u32], setup: [Vec<u8>; 2]) -> Result<usize> {
        self.call.attach(|py| {
            let [common, own] = setup.map(|part| PyBytes::new(py, &part));
            let given = (PyArray1::from_slice(py, rows), common, own);
            self.rows.shards.bind(py).call_method1("open", given)?.extract()
        })
    }

    fn queue(&self) -> Result<Box<dyn Queue + '_>> {
        let queue = self.call.attach(|py| self.rows.shards.call_method0(py, "queue"))?;
        Ok(Box::new(Requests { queue, call: self.call }))
    }
}

struct Requests<'a> {
    queue: Py<PyAny>,
    call: &'a Call,
}

impl Queue for Requests<'_> {
    fn submit(&mut self, tag: usize, shards: [usize; 2], request: Vec<u8>) -> Result<()> {
        self.call.attach(|py| {
            self.queue
                .call_method1(py, "submit", (tag, shards, PyBytes::new(py, &request)))
                .map(drop)
        })
    }

    fn collect(&mut self) -> Result<Option<(usize, Vec<u8>)>> {
        self.call.attach(|py| {
            let answer: Option<(usize, Bound<PyBytes>)> =
                self.queue.bind(py).call_method0("collect")?.extract()?;
            Ok(answer.map(|(tag, bytes)| (tag, bytes.as_bytes().to_vec())))
        })
    }
}

impl Drop for Requests<'_> {
    fn drop(&mut self) {
        // The error that ended the exchange is the one to report.
        let _ = self.call.attach(|py| Ok(self.queue.call_method0(py, "cancel").is_ok()));
    }
}

/// The index of a shard's rows, which is made by its first use.
#[pyclass(frozen, module = "optics_rs._native")]
struct Shard(crate::Shard);

#[pymethods]
impl Shard {
    #[new]
    fn new(common: &[u8], own: &[u8]) -> Self {
        Self(crate::Shard::new([common.to_vec(), own.to_vec()]))
    }
}

#[pyfunction]
fn answer<'py>(
    py: Python<'py>,
    first: (Bound<'py, Shard>, Source<'py>),
    second: Option<(Bound<'py, Shard>, Source<'py>)>,
    request: &[u8],
    resources: Resources,
) -> PyResult<Bound<'py, PyBytes>> {
    let call = Call::default();
    let (last, count) = (second.as_ref().unwrap_or(&first), 1 + second.iter().len());
    let answer = first.1.with_data(&call, |rows| {
        last.1.with_data(&call, |others| {
            let shards = [(&first.0.get().0, rows), (&last.0.get().0, others)];
            call.run(py, &resources, |runtime| {
                crate::Shard::answer(&shards[..count], request, runtime)
            })
        })
    })?;
    Ok(PyBytes::new(py, &answer))
}

pub(super) fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Shard>()?;
    module.add_function(wrap_pyfunction!(answer, module)?)
}
