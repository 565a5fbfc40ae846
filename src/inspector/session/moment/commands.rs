//! The commands that would succeed at a moment.

use maud::{Markup, html};

use super::Moment;
use crate::inspector::html::command::{self, Command};
use crate::inspector::session::exchange::told;

impl Moment<'_> {
    pub(super) fn commands(&self) -> Markup {
        let command = |verb| Command::new(self.visit, verb, self.session.key());
        let Some(event) = self.event else {
            return html! {
                (command::needs(self.visit))
                (command("fork").offer("Fork", "Copies the whole session into a new one."))
                p.note {
                    @if self.at.is_some() { "This event was pruned, so no command reaches it." }
                    @else { "Choose an event to rewind to it, fork before it or redact it." }
                }
            };
        };
        // A framework may be unable to read its session without its own records.
        let is_record = self.info.verbatim && event.key.is_some() && told(event).is_empty();
        html! {
            (command::needs(self.visit))
            @if !event.is_live() {
                p.note { "No fork or rewind can go back to what a rewind has undone." }
            } @else if event.seq < self.info.reach() {
                p.note { "No fork or rewind can go back this far, since the history was not kept." }
            } @else {
                (command("fork").flag("--before", event.seq)
                    .offer("Fork", "Copies all before this event into a new session."))
                (command("rewind").flag("--before", event.seq)
                    .offer("Rewind", "Undoes this event, and all after it."))
            }
            @if !is_record && !event.redacted && event.rewinds_to.is_none() {
                (command("redact").of(event.seq).offer("Redact", "Removes what this event said, for good."))
            }
            p.note {
                "Other events and checkpoints may repeat a secret. To remove it from all, give its text to "
                code { "longlog redact --containing" } "."
            }
        }
    }
}
