//! The standard streams: results on stdout; notes, errors, progress and questions on stderr.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Stdout, Write};
use std::time::Duration;

use console::{Style, Term};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use longlog::is_obeyed;
use serde::Serialize;

use crate::cli::Result;
use crate::cli::view::text::{escape, redact};

/// Standard output.
pub struct Output(BufWriter<Stdout>);

impl Output {
    pub fn new() -> Self {
        Self(BufWriter::new(io::stdout()))
    }

    /// Prints a line for people. Any stored text in it must have been escaped.
    pub fn line(&mut self, line: impl Display) -> io::Result<()> {
        writeln!(self.0, "{line}")
    }

    /// Prints a line for programs.
    pub fn json(&mut self, value: &impl Serialize) -> io::Result<()> {
        serde_json::to_writer(self.json_writer(), value)?;
        self.line("")
    }

    pub fn json_writer(&mut self) -> impl Write {
        JsonWriter(&mut self.0)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }

    /// Says something on stderr, after what has been printed so far.
    pub fn note(&mut self, message: impl Display) -> io::Result<()> {
        self.flush()?;
        tell("note", Style::new().cyan(), &message.to_string());
        Ok(())
    }
}

/// JSON allows much that terminals obey raw in a string. This writes it as escapes, which denote
/// the same value. Each write must hold whole characters.
struct JsonWriter<W>(W);

impl<W: Write> Write for JsonWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let text = str::from_utf8(bytes).map_err(io::Error::other)?;
        let mut written = 0;
        // What is below a space is escaped already, or stands between tokens.
        for (at, obeyed) in text.char_indices().filter(|(_, c)| *c > ' ' && is_obeyed(*c)) {
            self.0.write_all(&bytes[written..at])?;
            write!(self.0, "\\u{:04x}", u32::from(obeyed))?;
            written = at + obeyed.len_utf8();
        }
        self.0.write_all(&bytes[written..])?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

pub fn report_error(error: impl Display) {
    tell("error", Style::new().red(), &redact(&error.to_string()));
}

fn tell(label: &str, style: Style, message: &str) {
    /// A message may quote its input, which may be huge.
    const MESSAGE_MAX_CHARS: usize = 4000;
    let end = message.char_indices().nth(MESSAGE_MAX_CHARS).map_or(message.len(), |(at, _)| at);
    let (label, more) = (style.bold().for_stderr().apply_to(label), end < message.len());
    // With stderr gone there is nobody left to tell.
    let _ = writeln!(
        io::stderr(),
        "{label}: {}{}",
        escape(&message[..end]),
        if more { "…" } else { "" }
    );
}

/// The width to fit lines into, if they go to a terminal.
pub fn width() -> Option<usize> {
    Term::stdout().size_checked().map(|(_, columns)| columns.into())
}

/// Whether a person is there to answer a question. Scripts are never asked.
pub fn is_attended() -> bool {
    io::stdin().is_terminal()
}

pub fn confirm(question: &str) -> Result {
    write!(io::stderr(), "{question} [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err("not confirmed, so nothing was removed".into()),
    }
}

/// Shows on a terminal that work is going on, until it is dropped.
pub fn spinner(message: impl Into<String>) -> ProgressBar {
    let bar = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
    bar.set_style(progress_style("{spinner:.cyan} {wide_msg} {elapsed:.dim}"));
    bar.set_message(message.into());
    bar.enable_steady_tick(Duration::from_millis(100));
    bar
}

/// Turns a spinner into a bar, once the amount of work is known.
pub fn measure(spinner: &ProgressBar, total: u64) {
    spinner.set_length(total);
    spinner
        .set_style(progress_style("{bar:24.cyan} {human_pos}/{human_len} {wide_msg} {eta:.dim}"));
}

fn progress_style(template: &'static str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is well formed")
}

pub fn while_busy<T>(message: &str, work: impl FnOnce() -> T) -> T {
    let _spinner = spinner(message);
    work()
}
