//! An [`Accelerator`] whose work is done by the facade's `Device`.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::call::Call;
use crate::{Accelerator, BlockHits, CodedBlock, Result};

pub(super) struct Device<'a> {
    device: &'a Py<PyAny>,
    block_rows: usize,
    call: &'a Call,
}

/// The facade's `Hits`.
#[derive(FromPyObject)]
struct Hits<'py> {
    rows: PyReadonlyArray1<'py, i32>,
    others: PyReadonlyArray1<'py, i32>,
    bounds: PyReadonlyArray1<'py, f32>,
    floors: PyReadonlyArray1<'py, f32>,
}

impl<'a> Device<'a> {
    pub fn new(py: Python, device: &'a Py<PyAny>, call: &'a Call) -> PyResult<Self> {
        Ok(Self { device, block_rows: device.getattr(py, "block_rows")?.extract(py)?, call })
    }
}

impl Accelerator for Device<'_> {
    fn block_rows(&self) -> usize {
        self.block_rows
    }

    fn load(&self, number: usize, block: CodedBlock) -> Result<()> {
        self.call.attach(|py| {
            let [steps, bases, margins] =
                [block.steps, block.bases, block.margins].map(|terms| terms.into_pyarray(py));
            let given =
                (number, block.codes.into_pyarray(py), steps, bases, margins, block.group_ends);
            self.device.call_method1(py, "load", given).map(drop)
        })
    }

    fn compare(
        &self,
        blocks: [usize; 2],
        limits: [&[f32]; 2],
        most_hits: usize,
    ) -> Result<Option<Vec<BlockHits>>> {
        self.call.attach(|py| {
            let limits = limits.map(|limits| PyArray1::from_slice(py, limits));
            let found =
                self.device.bind(py).call_method1("compare", (blocks, limits, most_hits))?;
            let copied = |hits: &Hits| {
                Ok(BlockHits {
                    rows: bytemuck::cast_slice(hits.rows.as_slice()?).to_vec(),
                    others: bytemuck::cast_slice(hits.others.as_slice()?).to_vec(),
                    bounds: hits.bounds.as_slice()?.to_vec(),
                    floors: hits.floors.as_slice()?.to_vec(),
                })
            };
            let found: Option<Vec<Hits>> = found.extract()?;
            found.map(|sides| sides.iter().map(copied).collect()).transpose()
        })
    }
}
