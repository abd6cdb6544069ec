//! The crate's labels, rows and optional rows as NumPy's `intp`, without a copy.

use bytemuck::Pod;
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

pub(super) type Integers<'py> = Bound<'py, PyArray1<isize>>;

/// `T` has the size of an `isize`.
pub(super) fn integers<T: Pod>(py: Python, values: Vec<T>) -> Integers {
    bytemuck::cast_vec(values).into_pyarray(py)
}

/// The reverse of [`integers`]. As a `usize`, a negative row becomes a huge one, which is refused.
pub(super) fn view_as<'a, T: Pod>(array: &'a PyReadonlyArray1<isize>) -> PyResult<&'a [T]> {
    Ok(bytemuck::cast_slice(array.as_slice()?))
}
