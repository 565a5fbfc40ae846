//! The commands. Each has its arguments and its `run` in one place.

mod append;
pub mod arguments;
mod backup;
mod branch;
mod compact;
mod help;
mod invocations;
mod maintain;
mod read;
mod remove;
mod search;
mod sent;
mod sessions;
mod shell;
pub mod summarizer;
mod transfer;

use std::io::Write;

pub use self::shell::Globals;
use self::shell::Shell;
use crate::cli::{Result, serve, ui};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Append JSON Lines from standard input to a session, making it if it is missing
    #[command(after_long_help = help::APPEND)]
    Append(append::Append),
    /// Print a session's events
    #[command(after_long_help = help::LOG)]
    Log(read::Log),
    /// Find events in a session, or in all of a user's, an app's or the store's
    #[command(after_long_help = help::SEARCH)]
    Search(search::Search),
    /// Print a session's state
    #[command(after_long_help = help::STATE)]
    State(read::State),
    /// Show what a model is given of a session: summaries, recent events and token usage
    #[command(after_long_help = help::CONTEXT)]
    Context(read::Context),
    /// Show what a model was sent for one of its responses
    #[command(after_long_help = help::SENT)]
    Sent(sent::Sent),
    /// Summarize old events, where that is due
    #[command(after_long_help = help::COMPACT)]
    Compact(compact::Compact),
    /// List invocations
    #[command(after_long_help = help::INVOCATIONS)]
    Invocations(invocations::List),
    /// Print what is needed to go on with an unfinished invocation
    #[command(after_long_help = help::RESUME)]
    Resume(invocations::Resume),
    /// Give up a paused or interrupted invocation
    #[command(after_long_help = help::ABANDON)]
    Abandon(invocations::Abandon),
    /// List sessions, the most recently written first
    #[command(after_long_help = help::SESSIONS)]
    Sessions(sessions::List),
    /// Set a session's title, labels or time to live
    #[command(after_long_help = help::EDIT)]
    Edit(sessions::Edit),
    /// Undo a session's events from some point on
    #[command(after_long_help = help::REWIND)]
    Rewind(branch::Rewind),
    /// Copy a session, whole or up to some point, into a new one
    #[command(after_long_help = help::FORK)]
    Fork(branch::Fork),
    /// Delete a session
    #[command(after_long_help = help::DELETE)]
    Delete(remove::Delete),
    /// Delete a session or all of a user's data, and rewrite the files that held it
    #[command(after_long_help = help::ERASE)]
    Erase(remove::Erase),
    /// Replace what some events said with a marker, and rewrite the files that held it
    #[command(after_long_help = help::REDACT)]
    Redact(remove::Redact),
    /// Delete the sessions whose time to live has run out
    #[command(after_long_help = help::EXPIRE)]
    Expire(remove::Expire),
    /// Import an export, or the sessions of Google ADK or the OpenAI Agents SDK
    #[command(after_long_help = help::IMPORT)]
    Import(transfer::Import),
    /// Print sessions as JSON lines that lose nothing, or one as Google ADK's JSON
    #[command(after_long_help = help::EXPORT)]
    Export(transfer::Export),
    /// Show where the space goes
    #[command(after_long_help = help::STATS)]
    Stats(maintain::Stats),
    /// Free the space of deleted and pruned events now
    #[command(after_long_help = help::VACUUM)]
    Vacuum,
    /// Build sessions' search indexes again, and with LONGLOG_EMBEDDER embed all their events
    #[command(after_long_help = help::REINDEX)]
    Reindex(search::Reindex),
    /// Check every checksum, log, summary, index and state of the store
    #[command(after_long_help = help::VERIFY)]
    Verify,
    /// Write one snapshot of the store to a file
    #[command(after_long_help = help::BACKUP)]
    Backup(backup::Backup),
    /// Make the store, which must not exist yet, from a backup
    #[command(after_long_help = help::RESTORE)]
    Restore(backup::Restore),
    /// Copy the store to a new one, on any backend
    #[command(after_long_help = help::COPY)]
    Copy(backup::Copy),
    /// Give an encrypted store another key
    #[command(after_long_help = help::CHANGE_KEY)]
    ChangeKey(backup::ChangeKey),
    /// Bring back a directory store that has lost acknowledged writes
    #[command(after_long_help = help::REPAIR)]
    Repair,
    /// Look at the store in a browser
    Ui(ui::Args),
    /// Share the store with other processes, over gRPC and HTTP
    Serve(Box<serve::Args>),
    /// Give an MCP client the recall tools over a user's sessions, on standard input and output
    #[command(after_long_help = help::MCP)]
    Mcp(search::Mcp),
    /// Print the licences of the software in this program
    Licenses,
}

impl Command {
    pub fn run(self, globals: Globals) -> Result {
        // It needs no store.
        if matches!(self, Self::Licenses) {
            return Ok(
                std::io::stdout().write_all(include_bytes!("../../../THIRD-PARTY-NOTICES.txt"))?
            );
        }
        let mut shell = Shell::new(globals)?;
        match self {
            Self::Append(command) => command.run(&mut shell),
            Self::Log(command) => command.run(&mut shell),
            Self::Search(command) => command.run(&mut shell),
            Self::State(command) => command.run(&mut shell),
            Self::Context(command) => command.run(&mut shell),
            Self::Sent(command) => command.run(&mut shell),
            Self::Compact(command) => command.run(&mut shell),
            Self::Invocations(command) => command.run(&mut shell),
            Self::Resume(command) => command.run(&mut shell),
            Self::Abandon(command) => command.run(&mut shell),
            Self::Sessions(command) => command.run(&mut shell),
            Self::Edit(command) => command.run(&mut shell),
            Self::Rewind(command) => command.run(&mut shell),
            Self::Fork(command) => command.run(&mut shell),
            Self::Delete(command) => command.run(&mut shell),
            Self::Erase(command) => command.run(&mut shell),
            Self::Redact(command) => command.run(&mut shell),
            Self::Expire(command) => command.run(&mut shell),
            Self::Import(command) => command.run(&mut shell),
            Self::Export(command) => command.run(&mut shell),
            Self::Stats(command) => command.run(&mut shell),
            Self::Vacuum => maintain::vacuum(&mut shell),
            Self::Reindex(command) => command.run(&mut shell),
            Self::Verify => backup::verify(&mut shell),
            Self::Backup(command) => command.run(&mut shell),
            Self::Restore(command) => command.run(&mut shell),
            Self::Copy(command) => command.run(&mut shell),
            Self::ChangeKey(command) => command.run(&mut shell),
            Self::Licenses => Ok(()),
            Self::Repair => maintain::repair(&mut shell),
            Self::Ui(arguments) => ui::run(shell.open()?, &shell.location, arguments),
            Self::Mcp(command) => command.run(&mut shell),
            Self::Serve(arguments) => {
                serve::run(&shell.location, shell.options.clone(), *arguments)
            }
        }?;
        shell.finish()
    }

    /// Whether its output is all that it does.
    pub fn is_read(&self) -> bool {
        match self {
            Self::Resume(command) => !command.claims(),
            Self::Licenses => true,
            Self::Log(_) | Self::State(_) | Self::Context(_) | Self::Sent(_) | Self::Export(_) => {
                true
            }
            Self::Search(_) | Self::Invocations(_) | Self::Sessions(_) | Self::Stats(_) => true,
            _ => false,
        }
    }

    pub fn log_level(&self) -> &'static str {
        if matches!(self, Self::Serve(_)) { "warn,longlog=info" } else { "warn" }
    }
}
