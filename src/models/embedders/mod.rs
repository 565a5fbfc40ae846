//! Asking an [`Embedder`] for vectors.

#[cfg(feature = "model")]
mod endpoint;
#[cfg(feature = "local-embedder")]
mod hub;
#[cfg(feature = "local-embedder")]
mod local;

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::rules::recall::request::check_vector;
use crate::types::embedder::{Embedder, EmbedderError, Source};
use crate::types::error::{Error, Result};
use crate::types::limits;

type Vectors = Result<Vec<Vec<f32>>, EmbedderError>;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// Somebody is waiting, and can do without.
    Query,
    Events,
}

/// Refuses an embedder that could never work. It fetches and sends nothing.
pub(crate) fn check(embedder: &Embedder) -> Result<()> {
    limits::check_name("a model's name", embedder.model())?;
    match &embedder.source {
        _ if embedder.model().is_empty() => Err(Error::invalid("an embedder's model needs a name")),
        Source::Function(_) => Ok(()),
        #[cfg(feature = "model")]
        Source::Endpoint { url, .. } => endpoint::check(url),
        #[cfg(feature = "local-embedder")]
        Source::Local { directory } => directory.iter().try_for_each(|it| hub::check(it)),
        #[cfg(not(feature = "local-embedder"))]
        _ => Err(Error::invalid(
            "this embedder needs longlog's cargo feature \"local-embedder\" or \"model\"",
        )),
    }
}

impl Embedder {
    /// A vector for each text, all of one length.
    ///
    /// # Errors
    /// [`Error::Unavailable`] if the embedder fails.
    pub fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        embed(self, texts, Purpose::Events)
    }
}

/// A vector for each text, all of one length.
pub(crate) fn embed(
    embedder: &Embedder,
    texts: &[String],
    purpose: Purpose,
) -> Result<Vec<Vec<f32>>> {
    let checked = || -> Vectors {
        let asked = catch_unwind(AssertUnwindSafe(|| ask(embedder, texts, purpose)));
        let vectors = asked.map_err(|_| "it panicked")??;
        if vectors.len() != texts.len() || vectors.iter().any(|it| it.len() != vectors[0].len()) {
            return Err("it must give one vector for each text, all of one length".into());
        }
        vectors.iter().try_for_each(|vector| check_vector(vector))?;
        Ok(vectors)
    };
    if texts.is_empty() {
        return Ok(Vec::new());
    }
    checked().map_err(|error| Error::unavailable(format!("the embedder failed: {error}")))
}

#[cfg_attr(not(feature = "model"), allow(unused_variables, reason = "only an endpoint can hurry"))]
fn ask(embedder: &Embedder, texts: &[String], purpose: Purpose) -> Vectors {
    match &embedder.source {
        Source::Function(embed) => embed(texts),
        #[cfg(feature = "model")]
        Source::Endpoint { url, key } => {
            endpoint::embed(url, embedder.model(), key, texts, purpose)
        }
        #[cfg(feature = "local-embedder")]
        Source::Local { directory } => local::embed(directory.as_deref(), texts),
        #[cfg(not(feature = "local-embedder"))]
        _ => Err("this build has no such embedder".into()),
    }
}
