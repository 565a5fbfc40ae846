//! The arguments by which `compact` and `serve` choose a summarizer.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use longlog::{CommandSummarizer, ModelSummarizer, Summarizer};

use crate::cli::Result;

#[derive(clap::Args)]
pub struct Choice {
    /// Summarize with this shell command, which reads a plan as JSON and prints its summary
    #[arg(long, value_name = "COMMAND", value_parser = NonEmptyStringValueParser::new())]
    summarizer: Option<String>,
    /// Summarize with a model: the URL before /chat/completions. The key is in LONGLOG_SUMMARIZER_KEY
    #[arg(long, value_name = "URL", conflicts_with = "summarizer", requires = "summarizer_model")]
    summarizer_url: Option<String>,
    /// That model's name
    #[arg(long, value_name = "NAME", requires = "summarizer_url")]
    summarizer_model: Option<String>,
    /// A text file that replaces that model's system prompt
    #[arg(long, value_name = "FILE", requires = "summarizer_url")]
    summarizer_prompt: Option<PathBuf>,
}

impl Choice {
    /// `None` if the arguments name none.
    pub fn make(&self, timeout: Duration) -> Result<Option<Arc<dyn Summarizer + Send + Sync>>> {
        if let Some(command) = &self.summarizer {
            return Ok(Some(Arc::new(CommandSummarizer::shell(command).timeout(timeout))));
        }
        let (Some(url), Some(name)) = (&self.summarizer_url, &self.summarizer_model) else {
            return Ok(None);
        };
        let key = std::env::var("LONGLOG_SUMMARIZER_KEY").unwrap_or_default();
        let mut model = ModelSummarizer::new(url, name)?.key(&key).timeout(timeout);
        if let Some(path) = &self.summarizer_prompt {
            let text = std::fs::File::open(path).and_then(|file| {
                std::io::read_to_string(
                    encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(file),
                )
            });
            let text = text.map_err(|error| format!("cannot read {path:?}: {error}"))?;
            if text.trim().is_empty() {
                return Err(format!("{path:?} is empty").into());
            }
            model = model.instructions(text.trim().replace("\r\n", "\n"));
        }
        Ok(Some(Arc::new(model)))
    }
}
