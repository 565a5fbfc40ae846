//! The `longlog` command line. It only translates: every rule lives in the library.

mod commands;
mod serve;
mod terminal;
mod ui;
mod view;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::fmt::format::debug_fn;

use crate::commands::{Command, Globals};
use crate::view::text::{escape, escape_lines, redact};

/// A command's result. Its error is shown to the user.
type Result<T = (), E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// What a shell reports for a process that a closed pipe has stopped.
const STOPPED_BY_PIPE: u8 = 141;

/// Session storage for long-running AI agents: a durable log, compaction and resumable invocations
#[derive(Parser)]
#[command(name = "longlog", version, max_term_width = 100, after_help = EXAMPLES)]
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

fn main() -> ExitCode {
    let Cli { command, globals } = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return explain_usage(&error),
    };
    start_logging(command.log_level());
    let is_read = command.is_read();
    match command.run(globals) {
        Ok(()) => ExitCode::SUCCESS,
        // A reader that has seen enough is no failure, unless work was left undone.
        Err(error) if is_closed_pipe(&*error) => {
            ExitCode::from(if is_read { 0 } else { STOPPED_BY_PIPE })
        }
        Err(error) => {
            terminal::report_error(error);
            ExitCode::FAILURE
        }
    }
}

fn explain_usage(error: &clap::Error) -> ExitCode {
    // With stderr gone there is nobody left to tell.
    let _ = match error.kind() {
        ErrorKind::DisplayHelp
        | ErrorKind::DisplayVersion
        | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => error.print(),
        ErrorKind::MissingSubcommand => write!(io::stderr(), "{}", Cli::command().render_help()),
        // These quote the arguments, and a misplaced one may be a URL with a password.
        _ => writeln!(io::stderr(), "{}", escape_lines(&redact(&error.render().to_string()))),
    };
    ExitCode::from(if error.use_stderr() { 2 } else { 0 })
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
