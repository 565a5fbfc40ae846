//! The keywords that name an embedder, and the likeness of its vectors.

use std::collections::BTreeMap;
use std::path::PathBuf;

use longlog::{Embedder, EmbedderError};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

/// Takes them out of `settings`, and gives them as `variables`. A function is no variable, so it is
/// returned.
pub fn take(
    settings: &mut BTreeMap<String, Bound<'_, PyAny>>,
    variables: &mut BTreeMap<&str, String>,
) -> PyResult<Option<Embedder>> {
    let mut text =
        |name| settings.remove(name).map(|it| it.extract::<Option<String>>()).transpose();
    let (mut model, mut key) = (text("embedder_model")?.flatten(), text("embedder_key")?.flatten());
    let mut function = None;
    if let Some(embedder) = settings.remove("embedder") {
        let mut place = String::new();
        if embedder.is_callable() {
            function = Some(from_function(model.take(), &embedder)?);
        } else if !embedder.is_none() {
            let expanded =
                embedder.py().import("os.path")?.call_method1("expanduser", (embedder,))?;
            place = expanded.extract::<PathBuf>()?.to_string_lossy().into_owned();
        }
        // The environment's model and key are those of the environment's embedder, and of no other.
        model.get_or_insert_default();
        key.get_or_insert_default();
        variables.insert("LONGLOG_EMBEDDER", place);
    }
    variables.extend(model.map(|model| ("LONGLOG_EMBEDDER_MODEL", model)));
    variables.extend(key.map(|key| ("LONGLOG_EMBEDDER_KEY", key)));
    Ok(function)
}

/// The store calls the function on threads of its own, which take the GIL for the time.
fn from_function(model: Option<String>, embed: &Bound<'_, PyAny>) -> PyResult<Embedder> {
    if embed.py().import("inspect")?.call_method1("iscoroutinefunction", (embed,))?.is_truthy()? {
        return Err(PyTypeError::new_err(
            "an embedder runs on the store's threads, so it cannot be async",
        ));
    }
    let missing = "a function needs embedder_model, the name under which its vectors are stored";
    let (model, embed) =
        (model.ok_or_else(|| PyTypeError::new_err(missing))?, embed.clone().unbind());
    Ok(Embedder::function(&model, move |texts| {
        let called = Python::try_attach(|py| {
            call(embed.bind(py), texts).map_err(|error| EmbedderError::from(error.to_string()))
        });
        called.ok_or("Python is exiting")?
    }))
}

/// Lists, arrays and tensors all give their rows and their numbers to a loop.
fn call(embed: &Bound<'_, PyAny>, texts: &[String]) -> PyResult<Vec<Vec<f32>>> {
    let vectors = embed.call1((texts,))?.try_iter()?;
    vectors.map(|vector| vector?.try_iter()?.map(|number| number?.extract()).collect()).collect()
}

/// The cosine of two vectors of little-endian floats, unless they differ in length.
#[pyfunction]
pub fn cosine(a: &[u8], b: &[u8]) -> Option<f64> {
    let numbers =
        |bytes: &[u8]| Vec::from_iter(bytes.as_chunks().0.iter().map(|it| f32::from_le_bytes(*it)));
    let dot = |a: &[f32], b: &[f32]| {
        a.iter().zip(b).map(|(a, b)| f64::from(*a) * f64::from(*b)).sum::<f64>()
    };
    let (a, b) = (numbers(a), numbers(b));
    let lengths = (dot(&a, &a) * dot(&b, &b)).sqrt();
    (a.len() == b.len()).then(|| if lengths > 0.0 { dot(&a, &b) / lengths } else { 0.0 })
}
