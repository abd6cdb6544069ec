//! The bindings: the only module that knows of Python. They borrow arrays, release the GIL and
//! convert errors, and leave all checks to the facade above and the crate below.

mod auto;
mod call;
mod device;
mod extract;
mod fit;
mod integers;
mod predict;
mod source;
mod spread;
mod subspace;
mod votes;

use pyo3::prelude::*;

#[pyfunction]
fn cores() -> usize {
    crate::runtime::cores()
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(cores, module)?)?;
    module.add_function(wrap_pyfunction!(source::named_metrics, module)?)?;
    let leave_python = wrap_pyfunction!(call::leave_python, module)?;
    module.py().import("atexit")?.call_method1("register", (leave_python,))?;
    auto::register(module)?;
    fit::register(module)?;
    predict::register(module)?;
    votes::register(module)?;
    extract::register(module)?;
    spread::register(module)?;
    subspace::register(module)
}
