//! What turns texts into vectors.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

/// Why an embedder's function failed.
pub type EmbedderError = Box<dyn std::error::Error + Send + Sync>;

type Embed = dyn Fn(&[String]) -> Result<Vec<Vec<f32>>, EmbedderError> + Send + Sync;

/// The model by which a search finds events by their meaning. Vectors are stored under its name, and
/// those of two names are never compared.
///
/// A thread embeds what was appended, and what a search finds to be missing. A server also goes
/// through its store from time to time. Closing a store waits three seconds at most, and the rest
/// is done later. [`Store::stats`](crate::Store::stats) and the server's metric
/// `longlog_unembedded_events` show the lag. After a failure the events are tried again, ever less
/// often.
///
/// An event is embedded in up to 64 chunks of 512 bytes. Past those 32 KiB, only its words find it.
///
/// Vectors are records of the session. Forks, copies and backups take them along, and a
/// verification checks them. Redaction, pruning and erasure remove them. An export and a salvage
/// leave them out.
#[derive(Clone)]
pub struct Embedder {
    model: String,
    pub(crate) source: Source,
}

#[derive(Clone)]
#[cfg_attr(not(feature = "local-embedder"), allow(dead_code, reason = "this build refuses some"))]
pub(crate) enum Source {
    Local { directory: Option<PathBuf> },
    Endpoint { url: String, key: String },
    Function(Arc<Embed>),
}

impl Embedder {
    /// all-MiniLM-L6-v2, in this process. Its 24 MB are fetched from Hugging Face when they are first
    /// needed, into that hub's usual cache. This needs the cargo feature `local-embedder`.
    ///
    /// It runs on one core, and knows English. The files are checked against pinned hashes.
    /// `HF_HOME`, `HF_HUB_CACHE`, `HF_ENDPOINT` and `HF_HUB_OFFLINE` apply.
    pub fn local() -> Self {
        Self { model: "all-MiniLM-L6-v2".to_owned(), source: Source::Local { directory: None } }
    }

    /// As [`Embedder::local`], from a directory with `tokenizer.json` and `onnx/model_quantized.onnx`
    /// of `Xenova/all-MiniLM-L6-v2`. Nothing is fetched.
    pub fn local_at(directory: impl Into<PathBuf>) -> Self {
        Self { source: Source::Local { directory: Some(directory.into()) }, ..Self::local() }
    }

    /// Any endpoint that speaks OpenAI's embeddings. `url` is the base that `/embeddings` is added to,
    /// and `key` may be empty. This needs the cargo feature `model`.
    pub fn endpoint(url: &str, model: &str, key: &str) -> Self {
        let source = Source::Endpoint { url: url.to_owned(), key: key.to_owned() };
        Self { model: model.to_owned(), source }
    }

    /// A function that gives one vector for each text. It is called on several threads.
    pub fn function(
        model: &str,
        embed: impl Fn(&[String]) -> Result<Vec<Vec<f32>>, EmbedderError> + Send + Sync + 'static,
    ) -> Self {
        Self { model: model.to_owned(), source: Source::Function(Arc::new(embed)) }
    }

    /// The name under which its vectors are stored.
    pub fn model(&self) -> &str {
        &self.model
    }

    /// The one that some settings name.
    pub(crate) fn named(
        place: Option<&str>,
        model: Option<String>,
        key: Option<String>,
    ) -> Result<Option<Self>, String> {
        match (place, model) {
            (Some(url), Some(model)) if url.contains("://") => {
                Ok(Some(Self::endpoint(url, &model, &key.unwrap_or_default())))
            }
            (Some(url), None) if url.contains("://") => {
                Err("an endpoint needs embedder_model (LONGLOG_EMBEDDER_MODEL)".to_owned())
            }
            (_, Some(_)) => Err("embedder_model needs an embedder that is a URL".to_owned()),
            (Some(name), None) if name.eq_ignore_ascii_case("local") => Ok(Some(Self::local())),
            (directory, None) => Ok(directory.map(Self::local_at)),
        }
    }
}

impl fmt::Debug for Embedder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Embedder").field("model", &self.model).finish_non_exhaustive()
    }
}
