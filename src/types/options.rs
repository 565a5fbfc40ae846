//! How a store is opened, and the environment variables that can say so.

use std::fmt::Display;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use super::clock::{Clock, IdSource, System};
use super::embedder::Embedder;
use super::encryption_key::EncryptionKey;
use super::error::{Error, Result};
use super::meter::Meter;
use super::policy::{CompactionPolicy, Overrides, Policy};

/// Settings for [`Store::open_with`](crate::Store::open_with). Start from the default, or from
/// [`Options::from_env`], and assign to the fields.
///
/// A session stores the `compaction`, `context_filter_…`, `recall…` and `max_prompt_tokens` of whoever
/// made it, or last began a turn in it. A read or a compaction follows those, except where its own options differ
/// from the defaults or were set by a variable.
///
/// A bare append that names no setting leaves the session's as they are.
#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    /// Whether to make the store if there is none. On by default.
    pub create: bool,
    /// Whether other processes that set this too may use a directory at the same time. One of them
    /// owns it and answers the others, and another takes over when it ends. Off by default.
    pub share: bool,
    /// When and how much to compact.
    pub compaction: CompactionPolicy,
    /// The most tokens in a prompt. Unset, it is 80% of the model's window where [`Options::meter`]
    /// knows that, and otherwise 100,000.
    pub max_prompt_tokens: Option<u64>,
    /// Whether new sessions keep covered events on disk, unless they say otherwise. On by default.
    pub keep_history: bool,
    /// Whether agents get tools to search and read their history, whose index is then kept up in
    /// the background. On by default. It has no effect without `keep_history`.
    pub recall: bool,
    /// Whether those tools also search and read the user's other sessions in the app. Off by
    /// default. It never applies to the user `default`, under which adapters put different people.
    pub recall_across_sessions: bool,
    /// What lets a search find events by their meaning. Without one, nothing is fetched or sent.
    pub embedder: Option<Embedder>,
    /// A context holds the raw events of this many invocations; 0 means all. The default is 10.
    pub context_filter_keep: usize,
    /// Whether the filter waits for compaction, and hides nothing until that is long overdue.
    ///
    /// It then hides in steps of `context_filter_keep` invocations, so a summarizer's outage cannot
    /// overflow the window. Between two summaries each prompt begins with the whole of the one
    /// before, which keeps a provider's cache warm, unless a stand-in was answered or the
    /// summarizer has fallen that far behind.
    pub context_filter_waits: bool,
    /// Whether plugins and adapters summarize beside a turn, rather than at its end.
    pub background: bool,
    /// The sizes of models' context windows.
    pub meter: Meter,
    /// Whether checkpoints are stored. On by default.
    ///
    /// Its variable is `RESUMABILITY`, which takes `true`, `1`, `yes`, `false`, `0` or `no` in any
    /// letter case. With it on, opening a `memory:` store warns that nothing will survive.
    pub resumability: bool,
    /// How long an invocation counts as running after its owner's last write. 30 s by default.
    pub lease: Duration,
    /// Set this when invocations' owners are other processes, as a server's clients are. Their
    /// leases then run on when an embedded store is closed and opened again.
    pub remote_owners: bool,
    /// What an embedded store may spend on caches and write buffers. 256 MiB by default.
    pub memory_budget_bytes: usize,
    /// Whether an embedded store compresses its files, and an encrypted one its records. On by default.
    pub compression: bool,
    /// A new store is encrypted with it, and an encrypted one needs it. A server's client has none.
    pub encryption_key: Option<EncryptionKey>,
    /// The bearer token to show a server.
    pub token: Option<String>,
    /// A PEM file of certificate authorities to trust, beside the system's.
    pub tls_ca: Option<std::path::PathBuf>,
    /// How long a call to a server is repeated after its first failure. 10 s by default.
    pub retry_for: Duration,
    /// The clock. PostgreSQL stores use the database's unless one is given.
    pub clock: Option<Arc<dyn Clock>>,
    /// The source of generated ids.
    pub ids: Arc<dyn IdSource>,
    /// The variables that were set. Even a default value overrides a session's, if it was named.
    pub(crate) named: Vec<&'static str>,
}

impl Default for Options {
    fn default() -> Self {
        let Policy {
            compaction,
            filter_keep,
            filter_waits,
            recall,
            recall_across_sessions,
            max_prompt_tokens,
        } = Policy::default();
        Self {
            create: true,
            share: false,
            compaction,
            max_prompt_tokens,
            keep_history: true,
            recall,
            recall_across_sessions,
            embedder: None,
            context_filter_keep: filter_keep,
            context_filter_waits: filter_waits,
            named: Vec::new(),
            background: true,
            meter: Meter::default(),
            resumability: true,
            lease: Duration::from_secs(30),
            remote_owners: false,
            memory_budget_bytes: 256 << 20,
            compression: true,
            encryption_key: None,
            token: None,
            tls_ca: None,
            retry_for: Duration::from_secs(10),
            clock: None,
            ids: Arc::new(System),
        }
    }
}

impl Options {
    /// The preset `remember`, which is the default: history is kept, agents can search it, no turn
    /// waits for a summary, and a prompt's start changes only when a summary lands.
    pub fn remember() -> Self {
        Self::default()
    }

    /// The preset `lean`: **compaction deletes the events that a summary covers**, in the sessions
    /// that are made under it, and agents have no recall.
    pub fn lean() -> Self {
        Self {
            keep_history: false,
            recall: false,
            background: false,
            context_filter_waits: false,
            ..Self::default()
        }
    }

    pub(crate) fn has_recall(&self) -> bool {
        self.recall && self.keep_history
    }

    /// The part of a session's policy that these options decide.
    pub(crate) fn overrides(&self) -> Overrides {
        let policy = Policy {
            compaction: self.compaction.clone(),
            filter_keep: self.context_filter_keep,
            filter_waits: self.context_filter_waits,
            recall: self.has_recall(),
            recall_across_sessions: self.recall_across_sessions,
            max_prompt_tokens: self.max_prompt_tokens,
        };
        Overrides::of(&policy, |variable| self.named.contains(&variable))
    }

    pub(crate) fn with_policy(&self, policy: Policy) -> Self {
        Self {
            compaction: policy.compaction,
            context_filter_keep: policy.filter_keep,
            context_filter_waits: policy.filter_waits,
            recall: policy.recall,
            recall_across_sessions: policy.recall_across_sessions,
            max_prompt_tokens: policy.max_prompt_tokens,
            named: Vec::new(),
            ..self.clone()
        }
    }

    /// The preset that `LONGLOG_PRESET` names, changed by the rest of the process's environment.
    /// An empty variable counts as unset.
    ///
    /// # Errors
    /// [`Error::Config`] names a variable that does not parse.
    pub fn from_env() -> Result<Self> {
        Self::from_variables(|name| Some(std::env::var_os(name)?.to_string_lossy().into_owned()))
    }

    /// As [`Options::from_env`], with variables looked up by `lookup`.
    ///
    /// # Errors
    /// [`Error::Config`] names a variable that does not parse.
    pub fn from_variables(lookup: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let mut env = Variables { lookup: &lookup, named: Vec::new() };
        let mut options = Self::default();
        env.read("LONGLOG_PRESET", preset, &mut options)?;
        let policy = &mut options.compaction;
        env.read("COMPACTION_INTERVAL", positive, &mut policy.compaction_interval)?;
        env.read("COMPACTION_OVERLAP", count, &mut policy.overlap_size)?;
        env.read("COMPACTION_RETENTION", count, &mut policy.event_retention_size)?;
        env.read("COMPACTION_TOKEN_THRESHOLD", off_at_zero, &mut policy.token_threshold)?;
        env.read("COMPACTION_MAX_SUMMARIES", positive, &mut policy.max_summaries)?;
        env.read("COMPACTION_WINDOW_TOKENS", off_at_zero, &mut policy.window_tokens)?;
        let budget = |text: &str| positive(text).map(|tokens| Some(tokens as u64));
        env.read("LONGLOG_MAX_PROMPT_TOKENS", budget, &mut options.max_prompt_tokens)?;
        env.read("COMPACTION_BACKGROUND", switch, &mut options.background)?;
        env.read("CONTEXT_FILTER_WAITS", switch, &mut options.context_filter_waits)?;
        let (mut recall, mut keep_history) = (None, None);
        env.read("LONGLOG_RECALL", |text| switch(text).map(Some), &mut recall)?;
        env.read("COMPACTION_KEEP_HISTORY", |text| switch(text).map(Some), &mut keep_history)?;
        env.read("LONGLOG_RECALL_ACROSS_SESSIONS", switch, &mut options.recall_across_sessions)?;
        // Each of these needs the next, so the one that is named decides for those that are not.
        let across = options.recall_across_sessions;
        options.recall =
            recall.unwrap_or((options.recall || across) && keep_history != Some(false));
        if across && !options.recall {
            let variable = "LONGLOG_RECALL_ACROSS_SESSIONS".to_owned();
            let reason = "recall_across_sessions needs recall and keep_history".to_owned();
            return Err(Error::Config { variable, reason });
        }
        options.keep_history = keep_history.unwrap_or(options.keep_history || options.recall);
        if options.recall && !options.keep_history {
            return Err(Error::Config {
                variable: "COMPACTION_KEEP_HISTORY".to_owned(),
                reason:
                    "recall needs keep_history; leave that on, or turn recall (LONGLOG_RECALL) off"
                        .into(),
            });
        }
        env.read("CONTEXT_FILTER_KEEP", count, &mut options.context_filter_keep)?;
        let meter = &mut options.meter;
        env.read("CONTEXT_WINDOW_CONFIG", Meter::read_windows, &mut meter.windows)?;
        env.read("CONTEXT_WINDOW_DEFAULT", off_at_zero, &mut meter.default_window)?;
        env.read("CONTEXT_WINDOW_WARN_PCT", percent, &mut meter.warn_percent)?;
        env.read("RESUMABILITY", switch, &mut options.resumability)?;
        env.read("LONGLOG_MEMORY_MIB", mebibytes, &mut options.memory_budget_bytes)?;
        let (mut place, mut model, mut key) = (None::<String>, None, None);
        env.read("LONGLOG_EMBEDDER", some, &mut place)?;
        env.read("LONGLOG_EMBEDDER_MODEL", some, &mut model)?;
        env.read("LONGLOG_EMBEDDER_KEY", some, &mut key)?;
        options.embedder = Embedder::named(place.as_deref(), model, key)
            .map_err(|reason| Error::Config { variable: "LONGLOG_EMBEDDER".to_owned(), reason })?;
        options.encryption_key = env.encryption_key()?;
        env.read("LONGLOG_TOKEN", some, &mut options.token)?;
        env.read("LONGLOG_TLS_CA", some, &mut options.tls_ca)?;
        env.read("LONGLOG_RETRY_SECONDS", seconds, &mut options.retry_for)?;
        Ok(Self { named: env.named, ..options })
    }
}

struct Variables<'a> {
    lookup: &'a dyn Fn(&str) -> Option<String>,
    named: Vec<&'static str>,
}

impl Variables<'_> {
    fn read<T>(
        &mut self,
        name: &'static str,
        parse: fn(&str) -> Parsed<T>,
        setting: &mut T,
    ) -> Result<()> {
        if let Some(text) = (self.lookup)(name).filter(|text| !text.trim().is_empty()) {
            self.named.push(name);
            *setting = parse(text.trim())
                .map_err(|reason| Error::Config { variable: name.to_owned(), reason })?;
        }
        Ok(())
    }

    /// A blank one is refused: a secret that failed to arrive must not leave a new store plain.
    fn encryption_key(&mut self) -> Result<Option<EncryptionKey>> {
        let names @ [digits, file] = ["LONGLOG_ENCRYPTION_KEY", "LONGLOG_ENCRYPTION_KEY_FILE"];
        let in_file = |path: &str| EncryptionKey::read(path).map(Some).map_err(|it| it.to_string());
        let mut key = None;
        self.read(digits, some, &mut key)?;
        if key.is_none() {
            self.read(file, in_file, &mut key)?;
        }
        match names.into_iter().find(|name| key.is_none() && (self.lookup)(name).is_some()) {
            Some(blank) => Err(Error::Config {
                variable: blank.to_owned(),
                reason: "is blank; give a key, or unset it for a plain store".to_owned(),
            }),
            None => Ok(key),
        }
    }
}

type Parsed<T> = Result<T, String>;

fn preset(text: &str) -> Parsed<Options> {
    match text.to_ascii_lowercase().as_str() {
        "lean" => Ok(Options::lean()),
        "remember" => Ok(Options::remember()),
        _ => Err(format!("expected lean or remember, found {text:?}")),
    }
}

fn count<T: FromStr>(text: &str) -> Parsed<T> {
    text.parse().map_err(|_| format!("expected a whole number, found {text:?}"))
}

fn positive(text: &str) -> Parsed<usize> {
    match count(text)? {
        0 => Err("must be at least 1".to_owned()),
        number => Ok(number),
    }
}

fn mebibytes(text: &str) -> Parsed<usize> {
    Ok(positive(text)?.saturating_mul(1 << 20))
}

fn seconds(text: &str) -> Parsed<Duration> {
    count(text).map(Duration::from_secs)
}

fn off_at_zero(text: &str) -> Parsed<Option<u64>> {
    Ok(Some(count(text)?).filter(|number| *number > 0))
}

fn percent(text: &str) -> Parsed<Option<f64>> {
    match text.parse() {
        Ok(0.0) => Ok(None),
        Ok(percent @ 0.0..=100.0) => Ok(Some(percent)),
        _ => Err(format!("expected a number from 0 to 100, found {text:?}")),
    }
}

fn switch(text: &str) -> Parsed<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "1" | "yes" => Ok(true),
        "false" | "0" | "no" => Ok(false),
        _ => Err(format!("expected true, 1, yes, false, 0 or no, found {text:?}")),
    }
}

fn some<T: FromStr<Err: Display>>(text: &str) -> Parsed<Option<T>> {
    text.parse().map(Some).map_err(|error: T::Err| error.to_string())
}
