//! What an event says, whichever framework wrote it.

use maud::{Markup, html};

use super::SHOWN_MAX;
use super::download::image_type;
use super::exchange::Piece;
use crate::dialect::part::{Data, File, Part};
use crate::inspector::address::{self, Address};
use crate::inspector::html::{json, markdown, text};
use crate::render::clip;
use crate::types::event::{LoggedEvent, Seq};
use crate::types::session::SessionKey;

const GLIMPSE_CHARS: usize = 160;

/// The event that holds a piece's file.
type Source<'a> = Option<(&'a SessionKey, Seq)>;

/// A piece of a conversation, with no call paired to any result.
pub fn as_said(key: &SessionKey, event: &LoggedEvent, said: &Piece) -> Markup {
    piece(Some((key, event.seq)), said, markdown::message)
}

/// The pieces of a message to a model, which reads Markdown as it is written.
pub fn as_sent(source: Source, pieces: &[Piece]) -> Markup {
    html! {
        @for sent in pieces.iter().take(SHOWN_MAX) { (piece(source, sent, text::prose)) }
        (overflow(pieces.len(), "more part"))
    }
}

fn piece(source: Source, piece: &Piece, prose: fn(&str) -> Markup) -> Markup {
    html! {
        @match piece {
            Piece::Call { tool, arguments, .. } => div.call {
                div.head { b { (tool) } span.id { "call" } }
                (side("Arguments", arguments))
            },
            Piece::Result { call, tool, value } => div.call {
                div.head { b { (tool.as_ref().unwrap_or(call)) } span.id { "result" } }
                (side("Result", value))
            },
            Piece::Part(_, Part::Text(words)) if json::is_structure(words) => (json::value(words)),
            Piece::Part(_, Part::Text(words)) => (prose(words)),
            Piece::Part(_, Part::Note(words)) => div.remark { (text::prose(words)) },
            Piece::Part(_, Part::Thought(words)) => (quiet("Thought", words, prose(words))),
            Piece::Part(_, Part::Aside(words)) => (quiet("", words, json::value(words))),
            Piece::Part(part, Part::File(found)) => {
                (file(found, source.map(|(key, Seq(seq))| address::File { seq, part: *part }.link_in(key))))
            }
            Piece::Part(_, Part::Call { .. } | Part::Result { .. } | Part::Hidden(_)) => {}
        }
    }
}

/// One side of a call.
pub fn side(label: &str, value: &str) -> Markup {
    html! { @if !value.is_empty() { div.side { span.label { (label) } (json::value(value)) } } }
}

/// One faint line, which opens into the whole.
pub fn quiet(label: &str, words: &str, whole: Markup) -> Markup {
    html! {
        details.quiet {
            summary { @if !label.is_empty() { b { (label) } } span { (glimpse(words)) } }
            (whole)
        }
    }
}

pub fn glimpse(words: &str) -> String {
    clip(text::start(words), GLIMPSE_CHARS)
}

/// Says how many of something are past [`SHOWN_MAX`].
pub fn overflow(count: usize, noun: &str) -> Markup {
    let more = count.saturating_sub(SHOWN_MAX) as u64;
    html! { @if more > 0 { p.cut { "… and " (text::count(more, noun)) ", in the event's JSON" } } }
}

/// A file that lies elsewhere is only named: the page loads nothing from there, nor links to it.
fn file(file: &File, link: Option<String>) -> Markup {
    let name = file.to_string();
    let name = glimpse(name.trim_matches(['[', ']']));
    html! {
        @match link.filter(|_| !matches!(file.data, Data::Elsewhere)) {
            None => span.file { (name) },
            Some(link) if image_type(&file.media_type).is_some() => {
                a.image href=(link) { img src=(link) alt=(name) title=(name) loading="lazy"; }
            }
            Some(link) => a.file href=(link) download { (name) },
        }
    }
}

pub fn state_changes(event: &LoggedEvent) -> Markup {
    html! {
        @if !event.state_delta.is_empty() {
            div.changes {
                @for (name, value) in event.state_delta.iter().take(SHOWN_MAX) {
                    div {
                        span.label { @if value.is_some() { "Sets" } @else { "Removes" } }
                        code.name { (name) }
                        @if let Some(value) = value { (json::value(value.as_str())) }
                    }
                }
                (overflow(event.state_delta.iter().count(), "more key"))
            }
        }
    }
}
