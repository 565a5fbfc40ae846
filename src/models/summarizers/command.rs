//! A summarizer that is another program.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStderr, Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use super::{Summarizer, SummarizerError};
use crate::rules::compaction::plan::Plan;
use crate::system::escape::escaped;
use crate::types::limits;

/// How long the last of a command's stderr may take. A child of its own may hold that open.
const LAST_WORDS: Duration = Duration::from_secs(1);
/// A longer line of it is passed on in pieces.
const LINE_MAX_BYTES: u64 = 64 << 10;

/// Pipes each [`Plan`], as one JSON object, to a command, and takes what it prints as the summary.
///
/// The plan reaches the command on its standard input only, never in its arguments. Its standard
/// error is passed on to this process's, with escapes for whatever a terminal would obey.
///
/// The command runs in a process group of its own, so it cannot prompt on the terminal. A `sh`
/// kills that whole group if the command fails or times out, or if this process ends first.
///
/// The object has `first_seq`, `last_seq`, `absorbs` (summaries), `overlap` and `events` (events),
/// and `text`.
#[derive(Clone, Debug)]
pub struct CommandSummarizer {
    program: OsString,
    arguments: Vec<OsString>,
    timeout: Duration,
}

impl CommandSummarizer {
    /// Runs a program, with a time-out of five minutes.
    pub fn new(
        program: impl Into<OsString>,
        arguments: impl IntoIterator<Item: Into<OsString>>,
    ) -> Self {
        let arguments = arguments.into_iter().map(Into::into).collect();
        Self { program: program.into(), arguments, timeout: Duration::from_secs(300) }
    }

    /// Runs a command line with `sh -c`.
    pub fn shell(command: &str) -> Self {
        Self::new("sh", ["-c", command])
    }

    /// Sets how long one window may take before the command is killed.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    fn converse(&self, child: &mut Child, input: Vec<u8>) -> Result<String, SummarizerError> {
        let (mut stdin, stdout) =
            child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        let (started, (sender, printed)) = (Instant::now(), mpsc::channel());
        let timed_out = || format!("the command did not finish within {:?}", self.timeout);

        // Neither thread is joined: a grandchild could hold its pipe open for ever. A command
        // need not read all of its input, so only its exit status says whether it failed.
        std::thread::spawn(move || stdin.write_all(&input));
        std::thread::spawn(move || {
            sender.send(std::io::read_to_string(stdout.take(limits::PAYLOAD_MAX_BYTES as u64 + 1)))
        });
        let text = printed.recv_timeout(self.timeout).map_err(|_| timed_out())?;
        let text = text.map_err(|error| format!("cannot read the command's output: {error}"))?;
        limits::check_bytes("a summary", text.len(), limits::PAYLOAD_MAX_BYTES)?;
        loop {
            match child.try_wait()? {
                Some(status) if status.success() => return Ok(text.trim_end().to_owned()),
                Some(status) => return Err(format!("the command ended with {status}").into()),
                None if started.elapsed() > self.timeout => return Err(timed_out().into()),
                None => std::thread::sleep(Duration::from_millis(2)),
            }
        }
    }
}

impl Summarizer for CommandSummarizer {
    fn summarize(&self, plan: &Plan) -> Result<String, SummarizerError> {
        let mut input = serde_json::to_vec(plan)?;
        input.push(b'\n');
        let group = Group::new().map_err(|error| format!("cannot run \"sh\": {error}"))?;
        let mut command = Command::new(&self.program);
        command.process_group(group.id());
        command.args(&self.arguments).stdin(Stdio::piped()).stdout(Stdio::piped());
        command.stderr(Stdio::piped());
        let mut child =
            command.spawn().map_err(|error| format!("cannot run {:?}: {error}", self.program))?;
        let (stderr, (done, relayed)) =
            (child.stderr.take().expect("it is piped"), mpsc::channel());
        std::thread::spawn(move || done.send(relay(stderr)));
        let summary = self.converse(&mut child, input);
        if summary.is_ok() {
            group.spare();
        } else {
            drop(group);
            // It may have left the group.
            child.kill()?;
            child.wait()?;
        }
        relayed.recv_timeout(LAST_WORDS).ok();
        summary
    }
}

/// A command may quote the events that it was given, or a model's answer to them.
fn relay(stderr: ChildStderr) -> std::io::Result<()> {
    let (mut stderr, mut line) = (BufReader::new(stderr), Vec::new());
    while stderr.by_ref().take(LINE_MAX_BYTES).read_until(b'\n', &mut line)? > 0 {
        let text = String::from_utf8_lossy(&line);
        let shown: String = escaped(text.trim_end_matches(['\r', '\n'])).chain(['\n']).collect();
        // With nobody left to tell, the command must still be able to write.
        let _ = std::io::stderr().write_all(shown.as_bytes());
        line.clear();
    }
    Ok(())
}

/// A process group that is killed when this is dropped, or when this process ends in any way.
///
/// Ctrl-C does not reach another group, and a library may not handle signals. So the group's
/// leader is a shell that waits for a pipe from this process to close.
struct Group(Child);

impl Group {
    fn new() -> std::io::Result<Self> {
        let mut leader = Command::new("sh");
        leader.args(["-c", "read -r line; kill -s KILL 0"]).process_group(0);
        leader.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(Self)
    }

    fn id(&self) -> i32 {
        self.0.id().cast_signed()
    }

    /// Lets the members live, such as a model server that the command started for next time.
    fn spare(mut self) {
        let _ = self.0.kill();
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // Waiting closes the pipe first. It fails only if the leader is gone already.
        let _ = self.0.wait();
    }
}
