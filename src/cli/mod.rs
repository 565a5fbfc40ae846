//! The `longlog` command line. It only translates, and uses the library as any program would.
//!
//! It is a module so that the Python package can offer the command too.

mod commands;
mod serve;
mod terminal;
mod ui;
mod view;

use std::ffi::OsString;
use std::io::{self, Write};

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::fmt::format::debug_fn;

use crate::cli::commands::{Command, Globals};
use crate::cli::view::text::{escape, escape_lines, redact};

/// A command's result. Its error is shown to the user.
type Result<T = (), E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

/// What a shell reports for a process that a closed pipe has stopped.
const STOPPED_BY_PIPE: u8 = 141;

/// Session storage for long-running AI agents: a durable log, compaction and resumable invocations
#[derive(Parser)]
#[command(name = "longlog", bin_name = "longlog", version, max_term_width = 100, after_help = EXAMPLES)]
#[command(after_long_help = format!("{EXAMPLES}\n\n{RULES}"))]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    globals: Globals,
}

const EXAMPLES: &str = r#"Examples:
  export LONGLOG_STORE=./sessions
  echo '{"author": "user", "content": "Hello"}' | longlog append shop ada chat-1
  longlog context shop ada chat-1
  longlog import .adk/session.db
  longlog invocations --unfinished"#;

const RULES: &str = "For every command:
- --store and --json may stand before or after the command.
- A duration is written 90s, 15m, 12h, 30d or 2w. In JSON, times are seconds since
  the Unix epoch.
- The exit status is 0 for success, 1 for a failure, and 2 for wrong arguments.
- A closed pipe ends a command without a message. The status is 0 if it only
  prints, and 141 if it writes or backs up, as work may be left undone.
- Control characters and direction overrides are printed as escapes, in stored
  text, names, errors, logs, a summarizer's stderr and JSON.
- On a terminal, lines are cut to fit unless --full is given.
- LONGLOG_LOG takes a `tracing` filter, such as debug. NO_COLOR turns colour off.";

/// Runs a command, whose arguments begin with the program's name. Returns its exit status.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let Cli { command, globals } = match Cli::try_parse_from(arguments) {
        Ok(cli) => cli,
        Err(error) => return explain_usage(&error),
    };
    start_logging(command.log_level());
    let is_read = command.is_read();
    match command.run(globals) {
        Ok(()) => 0,
        // A reader that has seen enough is no failure, unless work was left undone.
        Err(error) if is_closed_pipe(&*error) => {
            if is_read {
                0
            } else {
                STOPPED_BY_PIPE
            }
        }
        Err(error) => {
            terminal::report_error(error);
            1
        }
    }
}

fn explain_usage(error: &clap::Error) -> u8 {
    // With stderr gone there is nobody left to tell.
    let _ = match error.kind() {
        ErrorKind::DisplayHelp
        | ErrorKind::DisplayVersion
        | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => error.print(),
        ErrorKind::MissingSubcommand => write!(io::stderr(), "{}", Cli::command().render_help()),
        // These quote the arguments, and a misplaced one may be a URL with a password.
        _ => writeln!(io::stderr(), "{}", escape_lines(&redact(&error.render().to_string()))),
    };
    if error.use_stderr() { 2 } else { 0 }
}

fn start_logging(level: &str) {
    let filter = EnvFilter::try_from_env("LONGLOG_LOG").unwrap_or_else(|_| EnvFilter::new(level));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr);
    let logs = logs.with_target(false).with_ansi(console::colors_enabled_stderr());
    // A field may quote a name, or what a model or a server said.
    let fields =
        debug_fn(|line, field, value| match (field.name(), escape(format_args!("{value:?}"))) {
            ("message", text) => line.write_str(&text),
            (name, text) => write!(line, "{name}={text}"),
        });
    // A server outlives its terminal, and a report that stderr is gone would be a panic.
    logs.log_internal_errors(false).fmt_fields(fields.delimited(" ")).init();
}

fn is_closed_pipe(error: &(dyn std::error::Error + 'static)) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
