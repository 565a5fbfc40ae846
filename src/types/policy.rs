//! A session's policy: when to compact, how much a prompt shows, and whether agents have recall.

use super::error::{Error, Result};

/// The settings of compaction. Start from the default, and assign to the fields.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CompactionPolicy {
    /// New invocation ids since the last compaction that make the next one due. 8 by default.
    pub compaction_interval: usize,
    /// Events from the end of the previous window that a summary is written with, and keeps.
    /// 2 by default. ADK's setting of this name counts invocations; this one counts events.
    pub overlap_size: usize,
    /// The newest events, which are summarized only if the budget needs their room. 20 by default.
    pub event_retention_size: usize,
    /// Context tokens that also make a compaction due. Off by default.
    pub token_threshold: Option<u64>,
    /// Live summaries; the one that would exceed this absorbs the earlier ones. 8 by default.
    pub max_summaries: usize,
    /// Bounds a window, and each call to a model, in tokens. Off by default.
    pub window_tokens: Option<u64>,
}

impl Default for CompactionPolicy {
    fn default() -> Self {
        Self {
            compaction_interval: 8,
            overlap_size: 2,
            event_retention_size: 20,
            token_threshold: None,
            max_summaries: 8,
            window_tokens: None,
        }
    }
}

impl CompactionPolicy {
    pub(crate) fn check(&self) -> Result<()> {
        let zero = match self {
            Self { compaction_interval: 0, .. } => "compaction_interval",
            Self { max_summaries: 0, .. } => "max_summaries",
            Self { token_threshold: Some(0), .. } => "token_threshold",
            Self { window_tokens: Some(0), .. } => "window_tokens",
            _ => return Ok(()),
        };
        Err(Error::invalid(format!("{zero} must be at least 1")))
    }
}

/// The settings that a session stores, so that its readers and its writers agree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Policy {
    pub compaction: CompactionPolicy,
    /// How many invocations a prompt shows as they are; 0 means all.
    pub filter_keep: usize,
    /// Whether a prompt hides nothing until compaction is `filter_keep` invocations overdue.
    pub filter_waits: bool,
    pub recall: bool,
    pub recall_across_sessions: bool,
    /// Unset, the model's window decides.
    pub max_prompt_tokens: Option<u64>,
}

impl Default for Policy {
    fn default() -> Self {
        let compaction = CompactionPolicy::default();
        Self {
            compaction,
            filter_keep: 10,
            filter_waits: true,
            recall: true,
            recall_across_sessions: false,
            max_prompt_tokens: None,
        }
    }
}

/// Lists each setting once, with its variable and its place in a [`Policy`].
macro_rules! overrides {
    ($($name:ident: $type:ty = $variable:literal, $($place:ident).+;)*) => {
        /// Some of a policy's settings. A session stores those that differ from the defaults, and a
        /// call names those that are to differ from the session's.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub(crate) struct Overrides {
            $(pub $name: Option<$type>,)*
        }

        impl Overrides {
            /// The settings that differ from their defaults, and those whose variable `is_named`.
            pub fn of(policy: &Policy, is_named: impl Fn(&'static str) -> bool) -> Self {
                let default = Policy::default();
                Self {$(
                    $name: Some(policy.$($place).+)
                        .filter(|value| *value != default.$($place).+ || is_named($variable)),
                )*}
            }

            pub fn over(self, mut policy: Policy) -> Policy {
                $(policy.$($place).+ = self.$name.unwrap_or(policy.$($place).+);)*
                policy
            }
        }
    };
}

overrides! {
    compaction_interval: usize = "COMPACTION_INTERVAL", compaction.compaction_interval;
    overlap_size: usize = "COMPACTION_OVERLAP", compaction.overlap_size;
    event_retention_size: usize = "COMPACTION_RETENTION", compaction.event_retention_size;
    token_threshold: Option<u64> = "COMPACTION_TOKEN_THRESHOLD", compaction.token_threshold;
    max_summaries: usize = "COMPACTION_MAX_SUMMARIES", compaction.max_summaries;
    window_tokens: Option<u64> = "COMPACTION_WINDOW_TOKENS", compaction.window_tokens;
    filter_keep: usize = "CONTEXT_FILTER_KEEP", filter_keep;
    filter_waits: bool = "CONTEXT_FILTER_WAITS", filter_waits;
    recall: bool = "LONGLOG_RECALL", recall;
    recall_across_sessions: bool = "LONGLOG_RECALL_ACROSS_SESSIONS", recall_across_sessions;
    max_prompt_tokens: Option<u64> = "LONGLOG_MAX_PROMPT_TOKENS", max_prompt_tokens;
}

impl Overrides {
    pub fn check(&self) -> Result<()> {
        if self.max_prompt_tokens == Some(Some(0)) {
            return Err(Error::invalid("max_prompt_tokens must be at least 1"));
        }
        self.over(Policy::default()).compaction.check()
    }
}

/// Every setting of compaction, and no other.
impl From<&CompactionPolicy> for Overrides {
    fn from(compaction: &CompactionPolicy) -> Self {
        let policy = Policy { compaction: compaction.clone(), ..Policy::default() };
        Self::of(&policy, |variable| variable.starts_with("COMPACTION_"))
    }
}
