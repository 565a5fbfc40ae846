//! Which answers are refused, because committing them would lose more than it keeps.

use crate::rules::compaction::attempts::Setback;

/// A model's answer may always be this long, however short its input.
const ANSWER_CAP_BYTES: usize = 16 << 10;
/// A shorter summary may be rolled up into anything.
const GUARDED_BYTES: usize = 400;

/// Why a window gets no summary.
pub(crate) struct Refusal {
    pub setback: Setback,
    pub reason: String,
}

impl Refusal {
    pub fn failed(reason: impl Into<String>) -> Self {
        Self { setback: Setback::Failed, reason: reason.into() }
    }
}

pub(super) fn check_not_empty(answer: &str) -> Result<(), Refusal> {
    if answer.trim().is_empty() { Err(Refusal::failed("its answer was empty")) } else { Ok(()) }
}

/// Such an answer comes from a model that is repeating itself.
pub(super) fn check_not_runaway(answer: &str, input_bytes: usize) -> Result<(), Refusal> {
    match answer.len() {
        bytes if bytes > input_bytes.max(ANSWER_CAP_BYTES) => Err(Refusal::failed(format!(
            "its answer of {bytes} bytes was longer than its input of {input_bytes}"
        ))),
        _ => Ok(()),
    }
}

/// "I can't help with that" must not replace all that is known of a session.
pub(super) fn check_roll_up(answer: &str, longest_absorbed: usize) -> Result<(), Refusal> {
    if longest_absorbed <= GUARDED_BYTES || answer.len() * 4 >= longest_absorbed {
        return Ok(());
    }
    let reason = format!(
        "its roll-up of {} bytes was under a quarter of a summary of {longest_absorbed} that it would replace; the next summary will replace none",
        answer.len()
    );
    Err(Refusal { setback: Setback::RollUpRefused, reason })
}
