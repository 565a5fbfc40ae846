//! The local model's files: from a directory, or from Hugging Face by way of its usual cache.

use std::env;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use itertools::Itertools;
use ring::digest::{SHA256, digest};

use crate::models::http;
use crate::types::embedder::EmbedderError;
use crate::types::error::{Error, Result};

const REPOSITORY: &str = "Xenova/all-MiniLM-L6-v2";
const REVISION: &str = "751bff37182d3f1213fa05d7196b954e230abad9";
const CONNECT_TIME: Duration = Duration::from_secs(10);
const DOWNLOAD_TIME: Duration = Duration::from_secs(900);

pub(super) struct File {
    path: &'static str,
    bytes: u64,
    sha256: &'static str,
}

pub(super) const WEIGHTS: File = File {
    path: "onnx/model_quantized.onnx",
    bytes: 22_972_370,
    sha256: "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
};
pub(super) const TOKENIZER: File = File {
    path: "tokenizer.json",
    bytes: 711_661,
    sha256: "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
};

pub(super) fn check(directory: &Path) -> Result<()> {
    match [TOKENIZER, WEIGHTS].iter().find(|file| !directory.join(file.path).is_file()) {
        Some(File { path, .. }) => Err(Error::invalid(format!(
            "an embedder is local, a URL, or a directory with the files of {REPOSITORY}, \
             and {directory:?} has no {path}"
        ))),
        None => Ok(()),
    }
}

impl File {
    /// Its bytes, which have the pinned hash. A copy in the cache that has another is fetched again.
    pub fn read(&self, directory: Option<&Path>) -> Result<Vec<u8>, EmbedderError> {
        if let Some(path) = directory.map(|directory| directory.join(self.path)) {
            let bytes =
                std::fs::read(&path).map_err(|error| format!("cannot read {path:?}: {error}"))?;
            return self.checked(bytes, &format!("{path:?}"));
        }
        let path = snapshot().ok_or("set HF_HOME to where the model may be kept")?.join(self.path);
        if let Some(cached) = std::fs::read(&path).ok().and_then(|it| self.checked(it, "").ok()) {
            return Ok(cached);
        }
        let bytes = self.fetch().map_err(|error| {
            format!(
                "cannot fetch {} of {REPOSITORY}: {error}; a directory with its files serves too",
                self.path
            )
        })?;
        if let Err(error) = keep(&path, &bytes) {
            tracing::warn!(?path, %error, "the model cannot be kept, so each process will fetch it");
        }
        Ok(bytes)
    }

    fn checked(&self, bytes: Vec<u8>, name: &str) -> Result<Vec<u8>, EmbedderError> {
        let found = format!("{:02x}", digest(&SHA256, &bytes).as_ref().iter().format(""));
        if found == self.sha256 {
            return Ok(bytes);
        }
        Err(format!("{name} has the SHA-256 {found}, and the model's is {}", self.sha256).into())
    }

    fn fetch(&self) -> Result<Vec<u8>, EmbedderError> {
        let is_on = |value: String| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase());
        if variable("HF_HUB_OFFLINE").is_some_and(is_on) {
            return Err("HF_HUB_OFFLINE is set".into());
        }
        let hub = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".to_owned());
        let uri =
            format!("{}/{REPOSITORY}/resolve/{REVISION}/{}", hub.trim_end_matches('/'), self.path);
        let uri = uri.parse()?;
        let request = http::agent(&uri, 5).get(&uri).config().timeout_connect(Some(CONNECT_TIME));
        let response = request.timeout_global(Some(DOWNLOAD_TIME)).build().call()?;
        if !response.status().is_success() {
            return Err(format!("the hub answered {}", response.status()).into());
        }
        let (progress, mut bytes) = (self.progress()?, Vec::new());
        progress
            .wrap_read(response.into_body().into_reader())
            .take(self.bytes + 1)
            .read_to_end(&mut bytes)?;
        self.checked(bytes, "the download")
    }

    /// A bar on a terminal, and elsewhere one line.
    fn progress(&self) -> Result<ProgressBar, EmbedderError> {
        let what = format!("longlog: fetching {REPOSITORY}/{}", self.path);
        let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}")?;
        let bar = ProgressBar::new(self.bytes).with_style(style).with_message(what.clone());
        if bar.is_hidden() {
            writeln!(std::io::stderr(), "{what} ({} kB)", self.bytes / 1000).ok();
        }
        Ok(bar)
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// Where Hugging Face's own clients keep this revision.
fn snapshot() -> Option<PathBuf> {
    let under = |name: &str, rest: &str| variable(name).map(|it| Path::new(&it).join(rest));
    let cache = under("HF_HUB_CACHE", "")
        .or_else(|| under("HF_HOME", "hub"))
        .or_else(|| under("XDG_CACHE_HOME", "huggingface/hub"))
        .or_else(|| Some(env::home_dir()?.join(".cache/huggingface/hub")))?;
    Some(cache.join(format!("models--{}/snapshots/{REVISION}", REPOSITORY.replace('/', "--"))))
}

/// Another process finds the whole file, or none.
fn keep(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    use std::os::unix::fs::PermissionsExt;

    let folder = path.parent().unwrap_or(path);
    std::fs::create_dir_all(folder)?;
    let readable = std::fs::Permissions::from_mode(0o644);
    let mut file = tempfile::Builder::new().permissions(readable).tempfile_in(folder)?;
    file.write_all(bytes)?;
    Ok(file.persist(path).map(drop)?)
}
