//! The sizes of models' windows, and how much of one a prompt takes.

use std::collections::BTreeMap;

use encoding_rs_io::DecodeReaderBytes;

use super::event::TokenUsage;

/// The sizes of models' context windows, and when to warn.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Meter {
    /// Tokens by model name. A provider's prefix, up to the last `/`, is ignored when matching.
    pub windows: BTreeMap<String, u64>,
    /// The window of a model that is not listed, or not named.
    pub default_window: Option<u64>,
    /// Logs one warning for each session whose usage reaches this percentage.
    pub warn_percent: Option<f64>,
}

/// How full a model's window is.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Usage {
    /// The model's own last count since the last compaction, prompt and answer together, or else
    /// an estimate.
    pub tokens: u64,
    /// Whether `tokens` is an estimate, at four bytes a token of text.
    ///
    /// An image counts a token for 750 pixels, from 85 to 1,600 tokens. Audio, video and PDF count
    /// a token for 1,000 bytes.
    pub estimated: bool,
    /// The model that counted.
    pub model: Option<String>,
    /// Its window, if known.
    pub window: Option<u64>,
    /// `tokens` as a percentage of the window.
    pub percent: Option<f64>,
}

impl From<&TokenUsage> for Usage {
    fn from(usage: &TokenUsage) -> Self {
        Self { tokens: usage.total(), model: usage.model.clone(), ..Self::default() }
    }
}

impl TokenUsage {
    pub(crate) fn total(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl Meter {
    pub(crate) fn read_windows(path: &str) -> Result<BTreeMap<String, u64>, String> {
        let file =
            std::fs::File::open(path).map_err(|error| format!("cannot open {path:?}: {error}"))?;
        serde_json::from_reader(std::io::BufReader::new(DecodeReaderBytes::new(file))).map_err(
            |error| format!("{path:?} is not a JSON object from model name to tokens: {error}"),
        )
    }

    /// Sets a count against its model's window.
    pub(crate) fn measure(&self, Usage { tokens, estimated, model, .. }: Usage) -> Usage {
        let window = self.window(model.as_deref());
        let percent =
            window.map(|window| (tokens as f64 * 10_000.0 / window as f64).round() / 100.0);
        Usage { tokens, estimated, model, window, percent }
    }

    pub(crate) fn window(&self, model: Option<&str>) -> Option<u64> {
        let listed = model.and_then(|model| self.window_of(model));
        listed.or(self.default_window).filter(|window| *window > 0)
    }

    pub(crate) fn is_alarming(&self, usage: &Usage) -> bool {
        usage.percent.zip(self.warn_percent).is_some_and(|(percent, warn_at)| percent >= warn_at)
    }

    fn window_of(&self, model: &str) -> Option<u64> {
        fn bare(name: &str) -> &str {
            name.rsplit_once('/').map_or(name, |(_, bare)| bare)
        }
        let like_it = || self.windows.iter().find(|(name, _)| bare(name) == bare(model));
        self.windows.get_key_value(model).or_else(like_it).map(|(_, window)| *window)
    }
}
