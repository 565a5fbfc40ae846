//! Compaction that longlog drives itself: one worker at a time, and what follows a failure.
//!
//! All of this is in the session's head, so that every worker acts on it and none has to remember.

use std::time::Duration;

use super::commit;
use super::plan::{self, Plan};
use super::ticket::Ticket;
use crate::format::record::Attempts;
use crate::ledger::Ledger;
use crate::rules::path::{self, Path};
use crate::types::clock::micros;
use crate::types::error::Result;
use crate::types::policy::CompactionPolicy;

/// How long a claim keeps other workers away. One that runs out costs only a wasted summary.
pub(crate) const CLAIM: Duration = Duration::from_secs(120);
const FAILURES_BEFORE_PAUSES: u32 = 3;
const PAUSE_MAX_INVOCATIONS: u64 = 16;
const PAUSE_MAX_SECONDS: u64 = 120;
const WINDOW_MIN_TOKENS: u64 = 256;
/// A bound above this is none: no window is larger.
const WINDOW_MAX_TOKENS: u64 = 1 << 18;

/// The answer to a worker that asks for a window.
#[derive(Default)]
pub(crate) struct Claimed {
    pub plan: Option<Plan>,
    /// Whether it was sent away because of another worker or a failure, and should ask again later.
    pub is_deferred: bool,
    /// Whether the worker before this one stopped without an outcome, as when its process ended.
    pub follows_unfinished: bool,
}

/// Why a plan was not committed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ReleaseReason {
    /// The summarizer is not to blame.
    Dropped,
    Failed,
    RollUpRefused,
}

pub(crate) fn get(ledger: &Ledger) -> Attempts {
    ledger.head.attempts.unwrap_or_default()
}

fn put(ledger: &mut Ledger, attempts: Attempts) {
    ledger.is_housekeeping = true;
    ledger.head.attempts = Some(attempts).filter(|attempts| *attempts != Attempts::default());
}

/// Plans the next window for one worker, unless it is too soon for that.
pub(crate) fn claim(
    ledger: &mut Ledger,
    policy: &CompactionPolicy,
    path: Option<&Path>,
    nonce: u64,
    urgent_only: bool,
) -> Result<Claimed> {
    let is_due_by_size = || match path {
        Some(_) => Ok(ledger.head.crowded_tokens > 0 || policy.token_threshold.is_some()),
        None => plan::is_due_by_size(ledger, policy),
    };
    if urgent_only && !is_due_by_size()? {
        return Ok(Claimed::default());
    }
    let (attempts, present) = (get(ledger), ledger.present);
    let is_held = attempts.holder != nonce
        && attempts.held_until > present.now
        && present.is_open(attempts.host);
    if is_held || is_pausing(ledger, &attempts) {
        return Ok(Claimed { is_deferred: true, ..Claimed::default() });
    }
    let bounds = policy.window_tokens.into_iter().chain(Some(attempts.window_tokens));
    let policy = CompactionPolicy {
        window_tokens: bounds.filter(|bound| *bound > 0).min(),
        ..policy.clone()
    };
    let plan = match path {
        Some(path) => path::compaction::plan(ledger, &policy, path, nonce, urgent_only)?,
        None => match plan::plan(ledger, &policy, nonce)? {
            Some(plan) if plan::is_worthwhile(ledger, &policy, &plan, urgent_only)? => Some(plan),
            _ => None,
        },
    };
    let Some(plan) = plan else { return Ok(Claimed::default()) };
    let (host, held_until) = (present.opening.host(), present.now + micros(CLAIM));
    put(ledger, Attempts { holder: nonce, held_until, host, unfinished: true, ..attempts });
    Ok(Claimed { plan: Some(plan), is_deferred: false, follows_unfinished: attempts.unfinished })
}

/// Each further failure doubles the pause. It ends after so many invocations or so many seconds,
/// whichever comes first.
fn is_pausing(ledger: &Ledger, attempts: &Attempts) -> bool {
    let Some(doublings) = attempts.failures.checked_sub(FAILURES_BEFORE_PAUSES) else {
        return false;
    };
    let pause = 2 << doublings.min(16);
    let invocations = ledger.progress().new_invocations.saturating_sub(attempts.failed_invocations);
    let waited = Duration::from_micros(ledger.present.now.saturating_sub(attempts.failed_at));
    invocations < PAUSE_MAX_INVOCATIONS.min(pause)
        && waited.as_secs() < PAUSE_MAX_SECONDS.min(pause)
}

/// Ends a claim without a summary.
pub(crate) fn release(ledger: &mut Ledger, Ticket(terms): &Ticket, reason: ReleaseReason) {
    let mut attempts = get(ledger);
    let is_current = terms.is_of_path() || terms.first_seq == *ledger.uncovered().start();
    attempts.roll_up_refused |= is_current && reason == ReleaseReason::RollUpRefused;
    // Only the holder's word counts, and only once, so that a repeat changes nothing.
    if attempts.holder == terms.plan {
        (attempts.holder, attempts.held_until, attempts.host) = (0, 0, 0);
        // A plan that a rewind or a redaction overtook says nothing of how long workers live.
        attempts.unfinished = reason == ReleaseReason::Dropped && commit::holds(ledger, terms);
        if reason == ReleaseReason::Failed {
            attempts.failures = attempts.failures.saturating_add(1);
            attempts.failed_at = ledger.present.now;
            attempts.failed_invocations = ledger.progress().new_invocations;
            let tried = Some(terms.window_tokens)
                .filter(|bound| *bound > 0)
                .map_or(terms.tokens, |bound| bound.min(terms.tokens));
            attempts.window_tokens = match (attempts.failures, attempts.window_tokens) {
                // One failure alone is more likely the network's than the window's.
                (1, 0) => 0,
                (1, _) => WINDOW_MIN_TOKENS.max(tried / 2),
                _ => WINDOW_MIN_TOKENS.max(tried / 4),
            };
        }
    }
    put(ledger, attempts);
}

/// Windows grow back by half with each success, since the cause may have been an outage.
pub(crate) fn succeed(ledger: &mut Ledger) {
    let grown = Some(get(ledger).window_tokens.saturating_mul(3) / 2)
        .filter(|bound| *bound <= WINDOW_MAX_TOKENS);
    put(ledger, Attempts { window_tokens: grown.unwrap_or(0), ..Attempts::default() });
    // A summary is more than bookkeeping.
    ledger.is_housekeeping = false;
}
